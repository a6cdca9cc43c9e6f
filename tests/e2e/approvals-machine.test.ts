import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Answer_Decision } from "../../common/gen/farhand/v1/link_pb.ts";
import { MAX_OPEN_APPROVALS } from "../../common/limits.ts";
import { approvalFor, itemsOf, setPolicy } from "../support/approvals.ts";
import { PROGRAMS, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { makeMachine, startDaemon, startLinked, startTestBrain } from "../support/test-brain.ts";

const { APPROVE, APPROVE_FOR_TASK } = Answer_Decision;
const FULL = { profile: "full" };

const open = (brain) => brain.framesOf("approvals").at(-1)?.approvals ?? [];
const asked = (brain, job) => until(() => open(brain).find(({ jobId }) => jobId === job));
const statusOf = async (machine) => JSON.parse((await machine.cli("status", "--json")).stdout);

/** Frames are taken in order, so a report on a later job shows that the answer has been dealt with. */
async function answer(brain, approvalId, jobId, decision = APPROVE) {
  brain.send("answer", { approvalId, jobId, decision });
  await brain.run("");
}

describe.skipIf(!has("bubblewrap"))("approvals, whatever the brain sends", () => {
  test("a forged, crossed, replayed or unwanted answer starts nothing and changes no policy", async () => {
    const { brain, machine } = await startLinked();
    const [first, second] = [brain.start("echo x >> first", FULL), brain.start("touch second", FULL)];
    const [one, two] = [await asked(brain, first), await asked(brain, second)];

    await answer(brain, one.id, first);
    setPolicy(machine, { brain_approves_unconfined: true });
    await answer(brain, one.id, first);
    setPolicy(machine, { approvals: "brain", brain_approves_unconfined: false });
    await answer(brain, one.id, first);
    expect(open(brain).map(({ relayable }) => relayable)).toEqual([false, false]);

    setPolicy(machine, { brain_approves_unconfined: true });
    const policy = readFileSync(join(machine.home, "policy.toml"), "utf8");
    for (const forged of ["", first, "0".repeat(12), `${one.id}\0`, "%"]) await answer(brain, forged, first);
    await answer(brain, one.id, second);
    for (const decision of [0, APPROVE_FOR_TASK, 99]) await answer(brain, one.id, first, decision);
    brain.offer("command", { line: "touch swapped", ...FULL }, { id: first });
    expect((await itemsOf(machine, "approvals")).map(({ id }) => id)).toEqual([one.id, two.id]);

    await answer(brain, one.id, first);
    expect(await brain.ended(first)).toMatchObject({ state: "EXITED" });
    const again = brain.start("echo x >> first", FULL);
    await asked(brain, again);
    for (const job of [first, second, again]) await answer(brain, one.id, job);
    brain.cancel(second);
    await answer(brain, two.id, second);

    expect([brain.report(second).state, brain.report(again).state]).toEqual(["STOPPED", "AWAITING_APPROVAL"]);
    expect((await machine.cli("approve", two.id)).stderr).toContain("its job was stopped");
    expect(readFileSync(join(machine.workspace, "first"), "utf8")).toBe("x\n");
    expect(["second", "swapped"].filter((name) => existsSync(join(machine.workspace, name)))).toEqual([]);
    expect(readFileSync(join(machine.home, "policy.toml"), "utf8")).toBe(policy);
  });

  test("what is typed into an approved command needs approval of its own", async () => {
    const { brain, machine } = await startLinked({ prepare: (_, it) => setPolicy(it, { approvals: "brain" }) });
    const shell = brain.start("sh", { ...FULL, takesInput: true });
    await machine.cli("approve", (await asked(brain, shell)).id);
    await until(() => brain.report(shell).state === "RUNNING");

    const type = (text) => brain.offer("input", { jobId: shell, data: Buffer.from(text) });
    const [refused, wanted] = [type("echo refused\n"), type("echo wanted; exit\n")];
    const approval = await approvalFor(machine, refused);
    expect(approval).toMatchObject({ command: "sh", input: "echo refused\n", needs: ["unconfined"] });
    await answer(brain, approval.id, refused);
    await machine.cli("deny", approval.id);
    await machine.cli("approve", (await asked(brain, wanted)).id);
    expect(await brain.ended(shell)).toMatchObject({ state: "EXITED", text: "wanted\n" });
  });

  test("an exposed secret asks for each job that can get at it, and the brain may answer where policy says so", async () => {
    const { brain, machine } = await startLinked({ prepare: (_, it) => setPolicy(it, { approvals: "brain" }) });
    const storing = ["secret", "set", "DB", "--exposed", "--store", "file"];
    execFileSync(process.execPath, [PROGRAMS["farhand-daemon"], ...storing], {
      env: machine.env,
      input: "hunter2-hunter2",
      stdio: "pipe",
    });
    const shell = brain.start("sh", { secrets: ["DB"], takesInput: true });
    const { id } = await asked(brain, shell);
    expect((await machine.cli("approvals")).stdout).toContain("gets the real value of DB");
    await answer(brain, id, shell);
    await until(() => brain.report(shell).state === "RUNNING");

    const typed = brain.offer("input", { jobId: shell, data: Buffer.from("echo $DB | wc -c\n"), close: true });
    const second = await asked(brain, typed);
    expect(second).toMatchObject({ needs: ["secret:DB"], relayable: true });
    await answer(brain, second.id, typed);
    expect((await brain.ended(shell)).text.trim()).toBe("16");
  });

  test("a write is shown whole, and asks again if its path leads elsewhere by the time it is approved", async () => {
    const { brain, machine } = await startLinked({ prepare: (_, it) => setPolicy(it, { profile: "full" }) });
    const at = (name) => join(machine.workspace, name);
    symlinkSync(at("harmless"), at("link"));
    const job = brain.offer("write", { path: "link", content: "one\ntwo\u200d" });
    const { id } = await asked(brain, job);
    expect((await machine.cli("approvals")).stdout).toMatch(/\| one\n +\| two\\u\{200d\}\n[^|]*File: .*harmless\n/);

    rmSync(at("link"));
    symlinkSync(at("precious"), at("link"));
    await machine.cli("approve", id);
    await until(() => open(brain).some(({ path }) => path === at("precious")));
    expect(existsSync(at("precious"))).toBe(false);
    expect(await statusOf(machine)).toMatchObject({ sandbox: "none", waitingApprovals: 1 });
    expect(brain.framesOf("hello")[0].info.sandbox).toBe("none");
  });

  test("only so many jobs can wait for approval", async () => {
    const { brain } = await startLinked();
    const jobs = Array.from({ length: MAX_OPEN_APPROVALS + 1 }, () => brain.start("true", FULL));
    expect(await brain.ended(jobs.at(-1))).toMatchObject({
      state: "DENIED",
      reason: expect.stringContaining("already waiting"),
    });
    expect(open(brain)).toHaveLength(MAX_OPEN_APPROVALS);
    expect(await brain.run("true")).toMatchObject({ state: "EXITED" });
  });

  test("pause stops every keeper's jobs with the daemon dead, and holds new ones until resume", async () => {
    const { brain, machine, daemon } = await startLinked();
    const sleeper = async (scope) => {
      const job = brain.offer("command", { line: "echo up; sleep 600" }, { scope });
      await brain.fetch(job, { waitMs: 10_000 });
      return job;
    };
    const first = await sleeper("one");
    await daemon.kill("SIGKILL");
    const next = await startDaemon(brain, machine);
    const second = await sleeper("two");
    await next.kill("SIGKILL");
    expect(machine.keeperPids()).toHaveLength(2);

    expect(await machine.cli("pause")).toMatchObject({ code: 0, stdout: expect.stringContaining("2 running jobs") });
    await until(() => machine.keeperPids().length === 0);
    await startDaemon(brain, machine);
    expect(brain.framesOf("hello").at(-1).info.paused).toBe(true);
    for (const job of [first, second]) {
      expect(await brain.ended(job)).toMatchObject({ state: "STOPPED", reason: expect.stringContaining("paused") });
    }
    const held = brain.offer("write", { path: "held", content: "" });
    expect((await machine.cli("status")).stdout).toMatch(/Paused: +yes/);
    expect(brain.report(held).state).toBe("ACCEPTED");

    await machine.cli("resume");
    expect(await brain.ended(held)).toMatchObject({ state: "EXITED" });
    expect(brain.framesOf("info").at(-1).paused).toBe(false);
    expect((await machine.cli("audit")).stdout).toMatch(/pause +paused\n[\s\S]*pause +resumed\n/);
  });

  test("a broken policy holds jobs across a restart, and status says so", async () => {
    const { brain, machine, daemon } = await startLinked();
    await machine.cli("allow", "Example.com", "localhost:5432");
    expect((await machine.cli("disallow", "example.com:443")).stderr).toContain("because of the entry example.com");
    await machine.cli("disallow", "example.com");
    await brain.run("true");
    setPolicy(machine, { allow_unconfined: "yes" });
    await daemon.kill("SIGKILL");
    await startDaemon(brain, machine);

    const held = brain.start("true");
    const { stdout } = await machine.cli("status");
    expect(brain.report(held).state).toBe("ACCEPTED");
    expect(stdout).toMatch(/"allow_unconfined" must be true or false/);
    expect(stdout).toMatch(/Sandbox: +Jobs run in a bubblewrap sandbox.*\nHosts: +localhost:5432\n/);
  });
});

test("with no terminal, pairing allows no host and prints the commands that would", async () => {
  const [brain, machine] = [await startTestBrain(), makeMachine()];
  mkdirSync(join(machine.workspace, ".git"));
  writeFileSync(join(machine.workspace, ".git/config"), '[remote "origin"]\n\turl = git@git.example.com:a/b.git\n');
  const { stdout } = await machine.cli("pair", brain.invite(), "--workspace", machine.workspace, "--allow-unconfined");
  expect(stdout).toContain("  farhand-daemon allow git.example.com\n");
  expect(await statusOf(machine)).toMatchObject({ hosts: [], publicHosts: [], allowUnconfined: true });
});
