import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROGRAMS } from "../support/programs.ts";
import { isRoot } from "../support/real-parts.ts";
import { startHost } from "../support/test-host.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

const healthOf = async (world) => {
  const { status, body } = await world.request("GET", "/healthz");
  return `${status} ${body.error?.message ?? ""}`.trim();
};
const send = (world, text) => world.request("POST", "/v1/messages", { text });
const refused = (cause) => ({ status: 503, body: { error: { message: expect.stringMatching(cause) } } });
const canMount = () => isRoot("mount a small disk") && spawnSync("unshare", ["--mount", "true"]).status === 0;

test.skipIf(!canMount())(
  "a brain whose disk is full or whose file is gone says 503, is alerted, and recovers",
  async () => {
    // The disk exists only in this process's mount namespace, which the programs join.
    const holder = spawn("unshare", ["--mount", "sh", "-c", "echo; exec cat"]);
    onTestFinished(() => holder.kill());
    await once(holder.stdout, "data");
    const enter = ["--target", String(holder.pid), "--mount"];
    const install = (root) => {
      const node = join(root, "node");
      writeFileSync(node, `#!/bin/sh\nexec nsenter ${enter.join(" ")} "${process.execPath}" "$@"\n`, { mode: 0o755 });
      return { ...PROGRAMS, node };
    };
    const hook = await startHost((_request, response) => response.end(), { tls: false });
    const env = {
      ...ON_SQLITE,
      FARHAND_WATCHDOG_INTERVAL: "0.5",
      FARHAND_WATCHDOG_LEAST_FREE_MB: "0",
      FARHAND_WATCHDOG_WEBHOOK: `http://127.0.0.1:${hook.port}/`,
    };
    const world = await makeWorld({ script: () => ({ text: "Hello." }), install, env });
    onTestFinished(world.close);
    mkdirSync(world.server.home);
    execFileSync("nsenter", [...enter, "mount", "-t", "tmpfs", "-o", "size=8m", "small", world.server.home]);
    const onDisk = (name) => join(`/proc/${holder.pid}/root`, world.server.home, name);
    await world.startBrain();

    const written = () => statSync(onDisk("brain/brain.db-wal")).size;
    const before = written();
    for (let poll = 0; poll < 50; poll++) expect(await healthOf(world)).toBe("200");
    expect(written()).toBe(before);

    expect(() => writeFileSync(onDisk("filler"), Buffer.alloc(9e6))).toThrow("ENOSPC");
    world.start(["watchdog"]);
    await expect.poll(() => healthOf(world)).toBe("503 The database's disk is full.");
    expect(await send(world, "Lost?")).toMatchObject(refused("disk is full"));
    expect((await world.request("GET", "/v1/tasks")).status).toBe(200);
    await expect
      .poll(() => hook.seen.map(({ body }) => JSON.parse(body).text))
      .toEqual([expect.stringContaining("disk is full")]);

    rmSync(onDisk("filler"));
    await expect.poll(() => healthOf(world)).toBe("200");
    await expect
      .poll(async () => (await world.get("/v1/incidents")).items)
      .toMatchObject([{ kind: "database", state: "closed" }]);

    renameSync(onDisk("brain/brain.db"), onDisk("moved"));
    expect(await send(world, "Lost?")).toMatchObject(refused("moved, deleted or replaced"));
    renameSync(onDisk("moved"), onDisk("brain/brain.db"));
    await expect.poll(() => healthOf(world)).toBe("200");
    await world.outcome(await world.say("Hello?"));
    expect((await world.replies()).filter((text) => text === "Hello.")).toHaveLength(1);
  },
);
