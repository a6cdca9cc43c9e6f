import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Refusal_Cause } from "../../common/gen/farhand/v1/link_pb.ts";
import { hostPids, isAlive } from "../support/programs.ts";
import { startLinked, startTestBrain } from "../support/test-brain.ts";

test("a job that makes no sense fails with its cause, and the link stays up", async () => {
  const { brain } = await startLinked();
  brain.sendBytes([0xfa, 0x07, 0x00]); // A kind of frame from a later release.
  const reports = await Promise.all([
    brain.run("echo a\0b"),
    brain.run("x".repeat(200_000)),
    brain.ended(brain.offer(undefined, undefined)),
    brain.ended(brain.offer("read", { path: "a\0" })),
  ]);
  const causes = [/NUL/, /longer than/, /no operation/, /NUL/];
  expect(reports).toMatchObject(causes.map((cause) => ({ state: "FAILED", reason: expect.stringMatching(cause) })));
  expect(brain.links).toHaveLength(1);
});

test("a frame that can't be answered drops the link with its cause, and the daemon dials again", async () => {
  const { brain, daemon } = await startLinked();
  for (const [send, cause] of [
    [
      () => brain.offer("command", { line: "true" }, { id: "../up" }),
      /malformed frame: "..\/up" is not a valid job id/,
    ],
    [() => brain.send("cancel", {}), /malformed frame: a job has no ticket/],
    [() => brain.sendBytes([0x22, 0xff, 0xff]), /malformed frame: premature EOF/],
    [() => brain.sendBytes(Buffer.alloc(5 * 2 ** 20)), /malformed frame: .*over the limit/],
    [() => brain.welcome(), /malformed frame: a second Welcome/],
  ]) {
    const links = brain.links.length;
    send();
    await expect.poll(() => daemon.stderr).toMatch(cause);
    await expect.poll(() => brain.links.length).toBeGreaterThan(links);
  }
  expect((await brain.run("true")).exitCode).toBe(0);
});

test("an end is reported on every link until it is acknowledged, and after that only when asked for", async () => {
  const { brain } = await startLinked();
  const [acknowledged, unacknowledged] = [(await brain.run("true")).id, (await brain.run("true")).id];
  brain.send("acknowledgement", { jobId: acknowledged });
  await brain.fetch(acknowledged);
  const before = brain.framesOf("report").length;
  const reportedSince = () => brain.framesOf("report").flatMap(({ id }, index) => (index >= before ? id : []));
  brain.hangUp();
  await expect.poll(reportedSince).toEqual([unacknowledged]);
  expect(brain.framesOf("hello")[1].retainedJobIds).toEqual([acknowledged, unacknowledged]);

  brain.answerHello = () => brain.welcome({ unknownJobIds: [acknowledged] });
  brain.hangUp();
  await expect.poll(reportedSince).toEqual([unacknowledged, unacknowledged, acknowledged]);
});

test("the daemon sends heartbeats, and drops a link on which it hears none", async () => {
  const { brain, daemon } = await startLinked({
    prepare(brain) {
      brain.answerHello = () => brain.welcome({ heartbeatMs: 200 });
    },
  });
  await expect.poll(() => brain.links.length).toBeGreaterThan(3);
  expect(brain.framesOf("heartbeat")).not.toEqual([]);
  expect(daemon.stderr.match(/gone silent/g).length).toBeLessThan(3);
});

test("told to renew, the daemon saves a new certificate and links with it, but doesn't renew in a loop", async () => {
  const { brain, machine, daemon } = await startLinked();
  const identity = () => readFileSync(join(machine.home, "daemon", "identity.json"), "utf8");
  const before = identity();
  brain.answerHello = () => brain.send("refusal", { cause: Refusal_Cause.RENEW, message: "Renew, please." });
  brain.answerHello();
  await expect.poll(() => daemon.stderr).toMatch(/Renew, please/);
  expect([brain.renewals, new Set(brain.links).size, brain.links.length]).toEqual([1, 2, 2]);
  expect(identity()).not.toBe(before);
});

test.each([
  ["welcome", { versions: { oldest: 7, newest: 8, release: "9.0.0" } }, /Upgrade the daemon/],
  ["refusal", { cause: Refusal_Cause.VERSION, message: "Upgrade the brain." }, /Upgrade the brain/],
])("a version mismatch in a %s says which side to upgrade, and isn't final", async (kind, value, advice) => {
  const { brain, daemon } = await startLinked({
    prepare(brain) {
      brain.answerHello = () => (brain.links.length === 1 ? brain.send(kind, value) : brain.welcome());
    },
  });
  await expect.poll(() => daemon.stderr).toMatch(advice);
  await expect.poll(() => daemon.stderr).toMatch(/Linked/);
  expect((await brain.run("true")).exitCode).toBe(0);
});

test("a brain with another CA is told apart from an outage", async () => {
  const { machine, daemon } = await startLinked();
  await daemon.kill("SIGTERM");
  const stranger = await startTestBrain();
  const misdirected = machine.start("run", "--brain", stranger.address);
  await expect.poll(() => misdirected.stderr).toMatch(/isn't from the CA that this machine paired with/);
  expect(stranger.links).toEqual([]);
});

test("revocation stops the jobs and the daemon, and the machine can pair again with no flag", async () => {
  const { brain, machine, daemon } = await startLinked();
  const id = brain.start("echo $$; sleep 60");
  const printed = Number(Buffer.from((await brain.fetch(id, { waitMs: 10_000 })).data));
  const [pid] = hostPids([printed], machine.workspace);
  expect(isAlive(pid)).toBe(true);
  brain.send("refusal", { cause: Refusal_Cause.REVOKED });
  brain.hangUp();
  expect(await daemon.finished).toMatchObject({ code: 4, stderr: expect.stringMatching(/farhand-daemon pair/) });
  expect(isAlive(pid)).toBe(false);
  expect((await machine.cli("run")).code).toBe(4);
  expect((await machine.cli("pair", brain.invite())).code).toBe(0);
});

test("a changed policy reaches the brain", async () => {
  const { brain, machine } = await startLinked();
  const added = await machine.cli("workspace", "add", machine.userHome, "--default");
  expect(added.stderr).toMatch(/whole home folder/);
  await expect.poll(() => brain.framesOf("info").at(-1)?.workspaces).toEqual([machine.userHome, machine.workspace]);
});
