import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

/** It runs each request's path as a shell line, as a server that keeps changing the folder. */
const SERVER = `node -e 'require("http").createServer((q, s) => s.end(require("child_process").execSync(decodeURIComponent(q.url.slice(1))))).listen(3000, () => console.log("ready"))'`;
const SET_UP =
  "mkdir shop site; echo one > site/a.txt; cd shop; git init -q; echo one > a.txt; git add .; git commit -qm one";
const leaves = (serve) => [
  start(SERVER, { until: "ready" }),
  calls(["write", { path: "b.txt", content: "new\n" }], ["report", { status: "done", text: "Try it.", serve }]),
];

describe.skipIf(!canSandbox)("a server that a Worker leaves running", () => {
  test("serves at no cost until the verdict, and what it writes late is neither accepted nor lost", async () => {
    const { world, laptop, run } = await startProject(SET_UP);
    const serverOf = async (id) =>
      (await world.get(`/v1/jobs?task=${id}`)).items.find(({ kind }) => kind === "command");
    async function reach(id) {
      const command = world.start(["forward", id, "3000", "--local", "0"]);
      const port = await until(() => /:(\d+)\n/.exec(command.stdout)?.[1]);
      return async (line) => (await fetch(`http://127.0.0.1:${port}/${encodeURIComponent(line)}`)).text();
    }

    const cloned = await run({ folder: "shop" }, ...leaves(60));
    const { id, state, changes, place } = await cloned.view();
    expect([state, changes.review]).toEqual(["done", "pending"]);
    expect((await world.replies()).join()).toContain("leaves its server running for 60 minutes");
    const inClone = await reach(id);
    expect(await inClone("echo late | tee b.txt")).toBe("late\n");
    await inClone("git config alias.late status");
    const config = join(place.path, ".git", "config");
    expect(readFileSync(config, "utf8")).toContain("late");
    expect((await cloned.cli("accept")).code).toBe(0);
    expect(readFileSync(join(laptop.workspace, "shop", "b.txt"), "utf8")).toBe("new\n");
    await until(async () => (await serverOf(id)).state === "stopped");
    await until(() => existsSync(config) && !readFileSync(config, "utf8").includes("late"));
    expect(cloned.requests()).toHaveLength(2);
    expect((await world.farhand("forward", id, "3000")).stderr).toContain("has ended, and has no server running");

    const inPlace = await run({ folder: "site" }, ...leaves(60));
    await (await reach((await inPlace.view()).id))("echo spoilt > a.txt");
    expect(await inPlace.cli("undo", ".")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("2 files are undone"),
    });
    expect(readFileSync(join(laptop.workspace, "site", "a.txt"), "utf8")).toBe("one\n");

    const sentBack = await run({ folder: "shop" }, ...leaves(60), start(SERVER, { until: "ready" }), done());
    await sentBack.cli("steer", "Make it blue.");
    await until(() => sentBack.requests().length === 4);
    expect(sentBack.news()[2]).toContain("The servers that you left running have been stopped.");
    expect(sentBack.news()[3]).toContain("has printed what you waited for");
  });
});
