import { once } from "node:events";
import { appendFileSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { makeMachine, startLinked, startTestBrain } from "../support/test-brain.ts";

const refusal = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });
const statusOf = async (machine) => JSON.parse((await machine.cli("status", "--json")).stdout);

test("a mistake on this machine is named, and doesn't spend the invite", async () => {
  const [brain, machine] = [await startTestBrain(), makeMachine()];
  const invite = brain.invite();
  const workspace = ["--workspace", machine.workspace];
  expect(await machine.cli("pair", invite.slice(0, -3), ...workspace)).toMatchObject(refusal(/damaged/));
  expect(await machine.cli("pair", invite)).toMatchObject(refusal(/--workspace DIR/));
  expect(await machine.cli("pair", invite, "--workspace", "/")).toMatchObject(refusal(/root folder/));
  expect(await machine.cli("pair", invite, "--workspace", "nowhere")).toMatchObject(refusal(/"nowhere"/));
  expect(await machine.cli("pair", invite, "--name", "a b", ...workspace)).toMatchObject(refusal(/"a b"/));
  expect(await machine.cli("run")).toMatchObject(refusal(/isn't paired/));
  expect(await statusOf(machine)).toMatchObject({ paired: false, running: false });

  expect((await machine.cli("pair", invite, ...workspace)).stdout).toMatch(/sandbox/);
  expect(statSync(join(machine.home, "daemon")).mode & 0o777).toBe(0o700);
  expect(await makeMachine().cli("pair", invite, ...workspace)).toMatchObject(refusal(/already used/));
});

test("pairing names the hop that failed at each address, and uses the one that is its brain", async () => {
  const [brain, stranger, machine] = [await startTestBrain(), await startTestBrain(), makeMachine()];
  const website = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => website.close());
  await once(website, "listening");
  const wrong = [`127.0.0.1:${website.address().port}`, stranger.address];
  const pair = (addresses) => machine.cli("pair", brain.invite({ addresses }), "--workspace", machine.workspace);
  expect(await pair(wrong)).toMatchObject(refusal(/doesn't speak TLS.*\n.*another brain/));
  expect((await pair([...wrong, brain.address])).stdout).toContain(brain.address);
});

test("a second daemon exits and names the first", async () => {
  const { brain, machine, daemon } = await startLinked();
  expect(await machine.cli("run")).toMatchObject({ code: 3, stderr: expect.stringContaining(`pid ${daemon.pid}`) });
  expect(await statusOf(machine)).toMatchObject({
    paired: true,
    revoked: false,
    name: "laptop",
    caFingerprint: brain.fingerprint.toString("hex"),
    running: true,
    workspaces: [machine.workspace],
  });
});

test("pairing again takes --replace, and keeps the owner's edits to the policy", async () => {
  const { brain, machine, daemon } = await startLinked();
  await daemon.kill("SIGTERM");
  const policy = join(machine.home, "policy.toml");
  appendFileSync(policy, "# my note\n");
  const invite = brain.invite();
  expect(await machine.cli("pair", invite)).toMatchObject(refusal(/already paired.*--replace/s));
  expect((await machine.cli("pair", invite, "--replace", "--approvals", "brain")).code).toBe(0);
  expect(readFileSync(policy, "utf8")).toMatch(/^approvals = "brain"$.*# my note/ms);
});
