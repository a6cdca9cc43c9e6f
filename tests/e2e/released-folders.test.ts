import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DatabaseSync } from "@photostructure/sqlite";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeComputer, until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";
import { DAY_MS } from "../support/shifted-clock.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const file = (name) => join(CHECKOUT, "tests/released/0.1.0", name);
const RELEASED_COMMIT = "36e6be9";
const hasHistory = spawnSync("git", ["cat-file", "-e", RELEASED_COMMIT], { cwd: CHECKOUT }).status === 0;
if (!hasHistory) process.stderr.write(`\n!!! SKIPPING TESTS that build the commit ${RELEASED_COMMIT}.\n\n`);

describe.skipIf(!canSandbox)("of version 0.1.0", () => {
  test("tasks that await review are reviewed, accepted, undone and sent back, and one that was working goes on", async () => {
    const look = start("pwd; cat deps/dep; git log --format=%s; echo again >> a.txt");
    const script = ({ role, news }) => (role === "router" ? { text: "" } : news.includes("Go on.") ? look : done(news));
    const [world, laptop] = [
      await makeWorld({ script, env: ON_SQLITE }),
      makeComputer({}, { layout: { home: "state" } }),
    ];
    onTestFinished(() => laptop.close().then(world.close));
    const sh = (line, folder = "..") =>
      execFileSync("bash", ["-ec", line], { cwd: join(laptop.workspace, folder), env: laptop.env }).toString();
    mkdirSync(world.server.home);
    execFileSync("tar", ["-xzf", file("folders-brain.tar.gz"), "-C", world.server.home]);
    execFileSync("tar", ["-xzf", file("folders-machine.tar.gz"), "-C", laptop.root]);
    // The record was made in another folder, and on another day.
    const { root } = JSON.parse(readFileSync(file("folders.json"), "utf8"));
    sh(`sed -i 's|${root}|${laptop.root}|' state/policy.toml state/folders/*/*/.git/objects/info/alternates`);
    const database = new DatabaseSync(join(world.server.home, "brain/brain.db"));
    for (const column of ["path", "top", "origin"])
      database.prepare(`update folders set ${column} = replace(${column}, ?, ?)`).run(root, laptop.root);
    database.prepare("update folders set remove_at = ? where remove_at is not null").run(Date.now() + DAY_MS);
    database.close();

    await world.startBrain();
    laptop.start("farhand-daemon", ["run", "--brain", `127.0.0.1:${world.ports.grpc}`]);
    await until(() => world.isOnline("laptop"));
    const view = async (name) => (await world.tasks()).find(({ title }) => title === name);
    async function cli(command, name, ...args) {
      const { code, stdout, stderr } = await world.farhand("task", command, (await view(name)).id, ...args);
      expect({ command, name, code, stderr }).toMatchObject({ command, name, code: 0 });
      return stdout;
    }

    expect(await cli("diff", "pending")).toMatch(/ owner\n\+task\n[\s\S]*\+new\n/);
    const review = async (name) => world.post(`/v1/tasks/${(await view(name)).id}/review`);
    const { version, ...shown } = await review("pending");
    expect(shown).toMatchObject({ files: [{ path: "a.txt" }, { path: "new" }], commits: [{ message: "new" }] });
    expect((await review("inplace")).files).toMatchObject([
      { path: "a.txt", hunks: [{ lines: [" a", " owner", "+task"] }] },
    ]);
    const accepted = await world.post(`/v1/tasks/${(await view("pending")).id}/accept?wait=60&reviewed=${version}`);
    expect(accepted.changes.outcome).toContain("1 commit on main");
    expect(sh("cat a.txt new; git log --all --format=%s --topo-order", "pending")).toBe(
      "a\nowner\ntask\nnew\nnew\nfirst\n",
    );
    for (const name of ["pending", "applied", "inplace"]) {
      await cli("undo", name);
      expect(sh("cat a.txt; git status --short", name)).toBe("a\nowner\n M a.txt\n");
    }

    for (const name of ["resumed", "asking"]) {
      await cli("steer", name, "Go on.");
      await expect.poll(() => view(name)).toMatchObject({ changes: { summary: "1 file +2 -0", review: "pending" } });
      await cli("accept", name);
      expect(sh("cat a.txt", name)).toBe("a\nowner\ntask\nagain\n");
    }
    expect((await view("resumed")).note).toContain(`\n${laptop.workspace}/resumed\ndep\nfirst`);
  });

  test.runIf(hasHistory)("a daemon keeps its link and runs commands, and its tasks wait for its upgrade", async () => {
    const { begin, laptop, world } = await startProject("git init -q shop");
    await laptop.killDaemon();
    const old = makeComputer(laptop.env, {
      install(root) {
        execFileSync("sh", ["-c", `git archive ${RELEASED_COMMIT} | tar -xC "$0"`, root], { cwd: CHECKOUT });
        symlinkSync(join(CHECKOUT, "node_modules"), join(root, "node_modules"));
        execFileSync(process.execPath, [join(root, "scripts/build.js"), "daemon"], { cwd: root });
        return { "farhand-daemon": join(root, "dist/daemon/farhand-daemon.js") };
      },
    });
    onTestFinished(old.close);
    const daemon = old.start("farhand-daemon", ["run", "--brain", `127.0.0.1:${laptop.relay.port}`]);
    await until(() => world.isOnline("laptop"));

    const task = await begin({ folder: "shop" }, start("echo new > new"));
    await expect.poll(task.view).toMatchObject({ state: "waiting_machine" });
    await expect.poll(world.replies).toEqual([expect.stringMatching(/"work0" is waiting.*Upgrade Farhand there/)]);
    expect(await laptop.run("echo fine")).toMatchObject({ exitCode: 0, output: "fine\n" });
    expect((await world.farhand("machines")).stdout).toContain("too old for tasks");
    expect(task.requests()).toEqual([]);

    await daemon.kill("SIGTERM");
    await laptop.startDaemon();
    await task.ended();
    expect((await task.view()).changes.summary).toBe("1 file +1 -0");
    expect((await world.replies()).filter((text) => text.includes("Upgrade"))).toHaveLength(1);
  });
});
