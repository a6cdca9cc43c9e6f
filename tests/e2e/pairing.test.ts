import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { Refusal_Cause } from "../../common/gen/farhand/v1/link_pb.ts";
import { BRAIN_SERVER_NAME, linkService } from "../../common/grpc.ts";
import { MAX_FRAME_BYTES } from "../../common/limits.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { makeComputer, until } from "../support/programs.ts";
import { DAY_MS, HOUR_MS, shiftedClock } from "../support/shifted-clock.ts";
import { startWorld } from "../support/test-world.ts";

const identityOf = (machine) => JSON.parse(readFileSync(join(machine.home, "daemon", "identity.json"), "utf8"));
const hello = (fields = {}) => ({ case: "hello", value: { versions: LINK_VERSIONS, journalId: "j", ...fields } });
const report = (fields) => ({ case: "report", value: { id: "job_a", state: JobState.EXITED, ...fields } });

/** Plays a daemon that sends these frames, or raw bytes. */
function dial(world, identity, ...frames) {
  const pems = [identity.caPem, identity.keyPem, identity.certificatePem].map((pem) => (pem ? Buffer.from(pem) : null));
  const options = {
    "grpc.ssl_target_name_override": BRAIN_SERVER_NAME,
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
  };
  const client = new Client(`127.0.0.1:${world.ports.grpc}`, credentials.createSsl(...pems), options);
  const { path, requestSerialize, responseDeserialize } = linkService.attach;
  const encode = (frame) => (Buffer.isBuffer(frame) ? frame : requestSerialize({ frame }));
  const stream = client.makeBidiStreamRequest(path, encode, responseDeserialize);
  const heard = {};
  stream.on("data", ({ frame }) => (heard[frame.case] = frame.value));
  const ended = new Promise((resolve) =>
    stream.on("status", () => setImmediate(resolve)).on("error", (error) => (heard.error = error)),
  );
  onTestFinished(() => {
    stream.cancel();
    client.close();
  });
  for (const frame of frames) stream.write(frame);
  return { heard, ended: ended.then(() => heard) };
}

test("a mangled, used or expired invite and a taken name are each refused with their cause", async () => {
  const world = await startWorld({ env: shiftedClock(0) });
  const computer = makeComputer();
  onTestFinished(computer.close);
  const pair = (invite, name) =>
    computer.start("farhand-daemon", ["pair", invite, "--name", name, "--workspace", ".", "--replace"]).finished;
  const refused = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });
  const printed = await world.farhand("machine", "invite");
  const [first, second] = [printed.stdout, (await world.post("/v1/invites")).invite];
  expect(printed).toMatchObject({ stdout: expect.stringMatching(/^\S+\n$/), stderr: expect.stringContaining("pair") });

  expect(await pair(first.slice(0, -9), "one")).toMatchObject(refused(/damaged/));
  expect(await pair(first, "one")).toMatchObject({ code: 0 });
  expect(await pair(first, "two")).toMatchObject(refused(/already used/));
  expect(await pair(second, "one")).toMatchObject(refused(/"one" is already paired/));
  expect(await pair(second, "two")).toMatchObject({ code: 0 });
  const { invite: late } = await world.post("/v1/invites");
  world.brain.signal("SIGUSR2");
  await until(async () => Date.parse((await world.post("/v1/invites")).expiresAt) > Date.now() + HOUR_MS);
  expect(await pair(late, "three")).toMatchObject(refused(/expired 5\d minutes ago/));
  expect((await world.get("/v1/machines")).items).toMatchObject([{ name: "one" }, { name: "two" }]);
});

test("revoking cuts a live link and ends the machine's jobs, and the same computer can pair again", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine();
  const job = await startGatedJob(world, laptop);
  const revoked = identityOf(laptop);

  expect(await world.farhand("machine", "revoke", "laptop")).toMatchObject({ code: 0 });
  expect(await laptop.daemon.finished).toMatchObject({ code: 4, stderr: expect.stringContaining("revoked") });
  expect(await job.ended()).toMatchObject({ state: "lost", reason: expect.stringContaining("revoked") });
  expect((await world.get("/v1/machines")).items).toEqual([]);

  await laptop.cli("pair", (await world.post("/v1/invites")).invite, "--name", "laptop");
  laptop.launchDaemon();
  expect(await laptop.run("echo again")).toMatchObject({ output: "again\n" });
  expect(laptop.daemon.stderr).not.toContain("Lost the link");
  expect((await job.view()).state).toBe("lost");
  expect((await dial(world, revoked, hello()).ended).refusal.cause).toBe(Refusal_Cause.REVOKED);
});

test("a certificate past half its life is renewed, and so is one that expired months ago", async () => {
  const world = await startWorld();
  const machines = [];
  for (const age of [200, 60]) {
    await world.killBrain();
    await world.startBrain(shiftedClock(-age * DAY_MS));
    machines.push(await world.addMachine(`paired-${age}-days-ago`, { run: false }));
  }
  const daysLeft = (machine) =>
    Math.round((Date.parse(new X509Certificate(identityOf(machine).certificatePem).validTo) - Date.now()) / DAY_MS);
  expect(machines.map(daysLeft)).toEqual([-110, 30]);

  await world.killBrain();
  await world.startBrain();
  await Promise.all(machines.map((machine) => machine.startDaemon()));

  expect(machines.map(daysLeft)).toEqual([90, 90]);
});

test("the newest link of a machine wins, and the end of the older one leaves it online", async () => {
  const world = await startWorld();
  const identity = identityOf(await world.addMachine("laptop", { run: false }));
  const older = dial(world, identity, hello());
  await until(() => older.heard.welcome);
  const newer = dial(world, identity, hello());

  expect((await older.ended).refusal.cause).toBe(Refusal_Cause.REPLACED);
  const { id } = await world.post("/v1/jobs", { machine: "laptop", command: "true" });
  expect((await until(() => newer.heard.offer)).ticket.id).toBe(id);
  expect(await world.isOnline("laptop")).toBe(true);
});

test("a wrong version or a malformed frame is refused with its cause, and harms no other machine", async () => {
  const world = await startWorld();
  const [laptop, broken] = await Promise.all([world.addMachine(), world.addMachine("broken", { run: false })]);
  const identity = identityOf(broken);
  const job = await startGatedJob(world, laptop);
  const cases = [
    [/Upgrade the brain/, hello({ versions: { oldest: 98, newest: 99 } })],
    [/Upgrade the daemon/, hello({ versions: { oldest: 0, newest: 0 } })],
    [/one Hello/, report({})],
    [/one Hello/, hello(), hello()],
    [/names no journal/, hello({ journalId: "" })],
    [/description of the machine/, hello({ info: { workspaces: ["x".repeat(40_000)] } })],
    [/no valid job id/, hello(), report({ id: "a b" })],
    [/no known state/, hello(), report({ state: 77 })],
    [/impossible excerpt/, hello(), report({ output: { size: 1n, head: Buffer.from("long") } })],
    [/impossible time/, hello(), report({ createdAt: 2n ** 51n })],
    [/deserializing/, hello(), Buffer.from([0xff, 0xff, 0xff])],
    [/larger than max/, hello(), Buffer.alloc(MAX_FRAME_BYTES + 1)],
  ];

  for (const [cause, ...frames] of cases) {
    const { refusal, error } = await dial(world, identity, ...frames).ended;
    expect((refusal ?? error).message).toMatch(cause);
  }
  expect((await dial(world, { caPem: identity.caPem }, hello()).ended).refusal.cause).toBe(Refusal_Cause.RENEW);
  const meddler = dial(world, identity, hello(), report({ id: job.id, exitCode: 0 }));
  await until(() => meddler.heard.acknowledgement);
  await job.finish();

  expect(await job.ended()).toMatchObject(RAN_ONCE);
  expect((await world.get("/v1/jobs")).items).toHaveLength(1);
  expect(laptop.daemon.stderr).not.toContain("Lost the link");
});
