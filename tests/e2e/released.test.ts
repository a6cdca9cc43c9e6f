import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { breaks, withOmissionsFilled } from "../released/api-breaks.ts";
import { withSchemasInline } from "../support/openapi.ts";
import { makeComputer, until } from "../support/programs.ts";
import { done, plainRouter } from "../support/scripts.ts";
import { startWorld } from "../support/test-world.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

const RELEASED = fileURLToPath(new URL("../released", import.meta.url));

describe.each(readdirSync(RELEASED).filter((name) => /^\d/.test(name)))("of version %s", (version) => {
  const file = (name) => join(RELEASED, version, name);

  test("every use of the API still works, by a comparison that does notice breaks", async () => {
    const before = withOmissionsFilled(
      withSchemasInline(JSON.parse(gunzipSync(readFileSync(file("openapi.json.gz"))))),
    );
    const now = withSchemasInline(await (await startWorld()).get("/v1/openapi.json"));
    expect(breaks(before, now)).toEqual([]);

    const schemaOf = ({ content }) => content["application/json"].schema;
    for (const change of [
      (paths) => delete paths["/v1/invites"],
      (paths) => paths["/v1/jobs"].post.parameters.shift(),
      (paths) => Object.assign(schemaOf(paths["/v1/jobs"].post.requestBody).properties.command, { maxLength: 9 }),
      (paths) => schemaOf(paths["/v1/jobs"].post.requestBody).required.push("cwd"),
      (paths) => delete schemaOf(paths["/v1/jobs"].post.requestBody).properties.pty,
      (paths) => delete schemaOf(paths["/v1/jobs"].post.responses[200]).properties.exitCode,
      (paths) => Object.assign(schemaOf(paths["/v1/jobs"].post.responses[200]).properties.id, { type: "integer" }),
    ]) {
      const broken = structuredClone(now);
      change(broken.paths);
      expect(breaks(before, broken), String(change)).not.toEqual([]);
    }
  });

  test("a database, a daemon's folder and their settings open whole, and a waiting task goes on", async () => {
    const { token, workspace, longJob, answers } = JSON.parse(readFileSync(file("facts.json"), "utf8"));
    const script = (request) => (request.role === "router" ? plainRouter(request) : done(request.transcript));
    const [world, laptop] = [await makeWorld({ script, env: ON_SQLITE }), makeComputer()];
    onTestFinished(() => laptop.close().then(world.close));
    for (const [name, { home }] of Object.entries({ brain: world.server, daemon: laptop })) {
      mkdirSync(home);
      execFileSync("tar", ["-xzf", file(`${name}.tar.gz`), "-C", home]);
    }
    const policy = join(laptop.home, "policy.toml");
    writeFileSync(policy, readFileSync(policy, "utf8").replace(workspace, laptop.workspace));

    await world.startBrain();
    for (const [path, { items }] of Object.entries(answers))
      expect(await world.request("GET", path, undefined, { authorization: `Bearer ${token}` })).toMatchObject({
        body: { items },
      });
    laptop.start("farhand-daemon", ["run", "--brain", `127.0.0.1:${world.ports.grpc}`]);
    await until(() => world.isOnline("laptop"));
    const job = { machine: "laptop", command: 'test -n "$TOKEN"', secrets: ["TOKEN"] };
    expect(await world.post("/v1/jobs?wait=60", job)).toMatchObject({ exitCode: 0 });
    expect(await world.get(`/v1/jobs/${longJob}/output`)).toMatch(/^1\n2\n[\s\S]*\n30000\n$/);

    const [{ id }] = await world.tasks();
    await world.post(`/v1/tasks/${id}/steer`, { text: "Yes." });
    await expect.poll(world.tasks).toMatchObject([{ state: "done", note: expect.stringContaining("zebra") }]);
    for (const session of ["router", id])
      expect((await world.get(`/v1/sessions/${session}/replay`)).mismatches).toEqual([]);
  });
});
