import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { approvalFor, itemsOf, setPolicy } from "../support/approvals.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { countTokens } from "../support/scripted-model/tokens.ts";
import { calls, startWorld } from "../support/test-world.ts";

const unconfined = (world, command) => world.post("/v1/jobs", { machine: "laptop", command, profile: "full" });
const ended = (world, { id }) => world.get(`/v1/jobs/${id}?wait=30`);
const listed = async (world) => (await world.get("/v1/approvals")).items;
const atBrain = (world, { id }) => until(async () => (await listed(world)).find(({ job }) => job === id));

const delegating = (worker) => (request) => {
  if (request.role === "worker") return worker(request);
  if (request.news.includes("is done]")) return { text: "Done." };
  return request.news.includes("Created task_")
    ? { text: "On it." }
    : calls(["delegate", { title: "Ship", brief: "Ship." }]);
};

describe.skipIf(!has("bubblewrap"))("approvals, with the real brain", () => {
  test("an approval outlives both sides, runs once however often it is given, and otherwise expires", async () => {
    const world = await startWorld();
    const laptop = await world.addMachine();
    const job = await unconfined(world, "echo x >> count # \u001b[2K\rls\n  farhand-daemon deny 1\u202e");
    const ignored = await unconfined(world, "touch ignored");
    const { id } = await atBrain(world, job);
    expect(await world.get(`/v1/jobs/${job.id}`)).toMatchObject({ state: "awaiting_approval" });
    await atBrain(world, ignored);

    await Promise.all([world.killBrain(), laptop.daemon.kill("SIGKILL")]);
    await world.startBrain();
    await laptop.startDaemon();

    const { stdout } = await laptop.cli("approvals");
    expect(stdout).toContain("| echo x >> count # \\u001b[2K\\rls\n    |   farhand-daemon deny 1\\u202e\n");
    expect(stdout).toMatch(new RegExp(`Machine: +laptop\n +Folder: +${laptop.workspace}\n +Asks to: +run unconfined`));
    const relayed = await world.request("POST", `/v1/approvals/${id}`, { decision: "approve" });
    expect(relayed).toMatchObject({
      status: 403,
      body: { error: { message: expect.stringContaining(`approve ${id}`) } },
    });
    expect((await laptop.cli("approve", id, "--always")).stderr).toContain("--always is for hosts");

    const twice = await Promise.all([laptop.cli("approve", id), laptop.cli("approve", id)]);
    expect(twice.map(({ stdout }) => stdout.includes("already")).sort()).toEqual([false, true]);
    expect(await ended(world, job)).toMatchObject({ state: "exited" });
    expect(await laptop.cli("deny", id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("already approved"),
    });
    expect(readFileSync(join(laptop.workspace, "count"), "utf8")).toBe("x\n");

    setPolicy(laptop, { approval_timeout_seconds: 1 });
    expect(await ended(world, ignored)).toMatchObject({ state: "denied", reason: expect.stringContaining("in time") });
    expect(existsSync(join(laptop.workspace, "ignored"))).toBe(false);
    expect(await listed(world)).toEqual([]);
    expect((await itemsOf(laptop, "audit")).filter(({ kind }) => kind === "decision")).toMatchObject([
      { job: job.id, decision: "once", by: "machine" },
      { job: ignored.id, decision: "expired", by: "nobody" },
    ]);
  });

  test.skipIf(!has("postgres"))(
    "an answer given while the machine is away survives a restart (PostgreSQL)",
    async () => {
      const postgres = await startPostgres();
      onTestFinished(postgres.stop);
      const world = await startWorld({ env: { FARHAND_DATABASE_URL: await postgres.createDatabase() } });
      const laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"] });
      const run = world.start(["run", "laptop", "--profile", "full", "--", "echo ran"]);
      const [, id] = await until(() => /On laptop, run `farhand-daemon approve (\w+)`/.exec(run.stderr));
      expect(await world.farhand("approve", id)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("only from"),
      });

      setPolicy(laptop, { brain_approves_unconfined: true });
      const refused = await atBrain(world, await unconfined(world, "touch refused"));
      expect((await world.farhand("approvals")).stdout).toMatch(/\| echo ran\n[^|]*Run `farhand approve/);
      await laptop.killDaemon();
      expect(await world.farhand("approve", id)).toMatchObject({ code: 0 });
      await world.post(`/v1/approvals/${refused.id}`, { decision: "deny" });
      expect(await world.request("POST", `/v1/approvals/${id}`, { decision: "deny" })).toMatchObject({ status: 409 });
      await world.killBrain();
      await world.startBrain();
      await laptop.startDaemon();

      expect(await run.finished).toMatchObject({ code: 0, stdout: "ran\n" });
      expect(await ended(world, { id: refused.job })).toMatchObject({ state: "denied" });
      expect(await listed(world)).toEqual([]);
      expect(world.brain.stderr).not.toContain("error");
    },
  );

  test("a task that needs approval says once where to answer, and waits with no model call", async () => {
    const world = await startWorld({
      script: delegating(({ news }) =>
        news.includes("exited with code 0")
          ? calls(["report", { status: "done", text: "Shipped." }])
          : calls(["start", { command: "echo shipped", profile: "full", ports: [3000] }]),
      ),
    });
    const laptop = await world.addMachine("laptop", { run: false });
    const policy = join(laptop.home, "policy.toml");
    writeFileSync(policy, `${readFileSync(policy)}[secrets.GITHUB_TOKEN]\nhosts = ["github.com", "api.github.com"]\n`);
    await laptop.startDaemon();
    expect((await world.farhand("machines")).stdout).toContain("bubblewrap  GITHUB_TOKEN(github.com,api.github.com)");

    const asking = world.start(["ask", "ship it", "--wait"]);
    const [, id] = await until(() => /On laptop, run `farhand-daemon approve (\w+)`/.exec(asking.stdout));
    expect(asking.stdout).toMatch(/```\necho shipped\n```\nThat command asks to run unconfined/);
    await until(() => asking.stdout.includes("On it."));
    const modelCalls = world.model.requests.length;
    await laptop.killDaemon();
    await laptop.startDaemon();
    expect(await world.tasks()).toMatchObject([{ state: "waiting_user", note: expect.stringContaining("approval") }]);
    expect(world.model.requests).toHaveLength(modelCalls);

    await laptop.cli("approve", id);
    const { code, stdout, stderr } = await asking.finished;
    expect([code, stdout.match(/needs your approval/g).length]).toEqual([0, 1]);
    expect(stderr).toContain(`approval ${id} is needed`);
    expect(stderr).not.toContain("task steer");
    const workers = world.model.requests.filter(({ role }) => role === "worker");
    expect(workers).toHaveLength(2);
    expect(workers[0].transcript).toMatch(/sandboxed.*GITHUB_TOKEN \(github.com api.github.com\)/);
    expect(countTokens(workers[0].body)).toBeLessThan(1500);
    expect(world.model.requests.flatMap(({ tools }) => tools).join()).not.toMatch(/approv/);
  });

  test("a task whose model rewords a refused command for ever pauses after three refusals", async () => {
    const script = delegating(({ turn }) => calls(["start", { command: `echo try ${turn}`, profile: "full" }]));
    const world = await startWorld({ script });
    const laptop = await world.addMachine();
    const message = await world.say("ship it");
    for (const turn of [0, 1, 2]) {
      const { id } = await until(async () =>
        (await listed(world)).find(({ command }) => command === `echo try ${turn}`),
      );
      await laptop.cli("deny", id);
    }
    expect(await world.outcome(message)).toBe("stalled");
    expect(await world.tasks()).toMatchObject([{ state: "paused", note: expect.stringContaining("refused 3 times") }]);
    expect(world.model.requests.filter(({ role }) => role === "worker")).toHaveLength(3);
  });

  test("a notification carries the command as text, once for a burst, and never through a workspace's program", async () => {
    const world = await startWorld();
    const laptop = await world.addMachine("laptop", { run: false });
    const folders = [join(laptop.workspace, "bin"), join(laptop.root, "bin")];
    for (const folder of folders) {
      mkdirSync(folder);
      writeFileSync(join(folder, "notify-send"), `#!/bin/sh\nprintf '%s\\n' "$@" >> "$0.log"\n`, { mode: 0o755 });
    }
    laptop.env.PATH = [...folders, laptop.env.PATH].join(":");
    await laptop.startDaemon();
    await atBrain(world, await unconfined(world, "echo '<b>$(id)</b>'"));
    await approvalFor(laptop, (await unconfined(world, "echo second")).id);

    const [planted, real] = folders.map((folder) => join(folder, "notify-send.log"));
    await until(() => existsSync(real));
    expect(readFileSync(real, "utf8")).toMatch(/\necho '&lt;b&gt;\$\(id\)&lt;\/b&gt;'\n$/);
    expect(existsSync(planted)).toBe(false);
  });
});
