import { exec } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { askAgent } from "../../../daemon/egress/ssh/openssh.ts";
import { RestrictedAgent } from "../../../daemon/egress/ssh/restricted-agent.ts";
import { blobOf, Message, message, string, uint32 } from "../../../daemon/egress/ssh/wire.ts";
import { parsePolicy } from "../../../daemon/policy/policy.ts";
import { until } from "../../support/programs.ts";
import { has, sampled } from "../../support/real-parts.ts";
import { makeKey, startSshd } from "../../support/sshd.ts";
import { scratchFolder } from "../daemon/scratch.ts";

const USER = userInfo().username;
const LOGIN = `${USER}@server`;

beforeEach(() => void vi.stubEnv("SSH_AUTH_SOCK", ""));
afterEach(() => void vi.unstubAllEnvs());

/** The restricted agent, with one key that may log in to one server and sign. */
async function startRig(type = "ed25519") {
  const folder = scratchFolder();
  const at = (name) => join(folder, name);
  const [key, hostKey] = [makeKey(at("key"), { type }), makeKey(at("host"), { type })];
  writeFileSync(at("authorized_keys"), key);
  const source = { keys: [key], key_files: [at("key")] };
  const audit = [];
  let policy;
  const setPolicy = ({ name = LOGIN, host_keys = [hostKey], ...rest } = {}) => {
    const ssh = { [name]: { host: "127.0.0.1", host_keys, ...source } };
    policy = { ...parsePolicy({ workspaces: [], ssh, signing: source }, "policy.toml"), ...rest };
  };
  setPolicy();
  const parts = { job: "job", scope: "task", mayLogIn: true, hiddenFolder: folder };
  const agent = new RestrictedAgent({ ...parts, policy: () => policy, audit: (entry) => audit.push(entry) });
  await agent.listen(at("socket"));
  onTestFinished(() => agent.close());
  const env = { PATH: process.env.PATH, HOME: folder, SSH_AUTH_SOCK: at("socket") };
  const succeeds = (line) => new Promise((resolve) => exec(line, { cwd: folder, env }, (failure) => resolve(!failure)));
  writeFileSync(at("public"), key, { mode: 0o600 });
  // This client trusts any server, so that only the agent stands in the way.
  const ssh = (port) =>
    `ssh -F none -i ${at("public")} -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p ${port}`;
  return {
    ...{ folder, at, key, hostKey, audit, setPolicy, succeeds, ssh },
    logsIn: (port) => succeeds(`${ssh(port)} 127.0.0.1 true`),
    ask: async (...requests) => (await askAgent(at("socket"), requests, AbortSignal.timeout(60_000)))[0],
    lastRefusal: () => audit.findLast(({ use }) => use === "refused")?.reason,
  };
}

describe.skipIf(!has("sshd"))("the restricted SSH agent", () => {
  test.each(sampled(["ecdsa"], ["ed25519", "ecdsa", "rsa"]))(
    "with %s keys, it logs in only as the allowed user at a server whose key is known",
    async (type) => {
      const { folder, at, audit, setPolicy, logsIn, lastRefusal } = await startRig(type);
      const port = await startSshd(folder, at("host"));
      expect(await logsIn(port)).toBe(true);
      expect(audit).toEqual([
        { kind: "ssh", job: "job", scope: "task", use: "login", login: LOGIN, key: expect.stringMatching(/^SHA256:/) },
      ]);

      setPolicy({ host_keys: [makeKey(at("other"))] });
      expect(await logsIn(port)).toBe(false);
      expect(lastRefusal()).toMatch(/no allowed login has a server with the key SHA256:.*farhand-daemon ssh allow/);
      setPolicy({ name: "someone@server" });
      expect(await logsIn(port)).toBe(false);
      expect(lastRefusal()).toMatch(/allows only someone@server/);
      setPolicy({ problem: "A comma is missing." });
      expect(await logsIn(port)).toBe(false);
      expect(lastRefusal()).toMatch(/policy is broken/);
      await until(() => !readdirSync(folder).some((name) => name.startsWith("agent-")));
    },
  );

  test("a server's certificate counts if a known authority made it for that name, and it is neither expired nor revoked", async () => {
    const { folder, at, hostKey, setPolicy, succeeds, logsIn } = await startRig();
    const authority = makeKey(at("ca"));
    const serverWith = async (name, options) => {
      await succeeds(`cp host.pub ${name}.pub && ssh-keygen -s ca -I test -h ${options} ${name}.pub`);
      return startSshd(folder, at("host"), `HostCertificate ${at(name)}-cert.pub`, "HostKeyAlgorithms *-cert-*");
    };
    const good = await serverWith("good", "-n 127.0.0.1");
    expect(await logsIn(good)).toBe(true);
    setPolicy({ host_keys: [`@cert-authority ${authority}`] });
    expect(await logsIn(good)).toBe(true);
    expect(await logsIn(await serverWith("misnamed", "-n elsewhere"))).toBe(false);
    expect(await logsIn(await serverWith("expired", "-n 127.0.0.1 -V -2d:-1d"))).toBe(false);
    setPolicy({ host_keys: [`@cert-authority ${authority}`, `@revoked ${hostKey}`] });
    expect(await logsIn(good)).toBe(false);
  });

  test("it signs nothing for a host that it was forwarded to", async () => {
    const { folder, at, ssh, succeeds, lastRefusal } = await startRig();
    const port = await startSshd(folder, at("host"));
    expect(await succeeds(`${ssh(port)} -A 127.0.0.1 '${ssh(port)} 127.0.0.1 true'`)).toBe(false);
    expect(lastRefusal()).toMatch(/can't be forwarded/);
  });

  test("it signs for git and no other purpose, and its keys can't be added to, removed or locked", async () => {
    const { at, audit, succeeds, ask, setPolicy, lastRefusal } = await startRig();
    const signs = (namespace) => succeeds(`echo text | ssh-keygen -Y sign -n ${namespace} -f public > signature`);
    expect(await signs("file")).toBe(false);
    expect(lastRefusal()).toMatch(/another purpose/);
    for (const line of ["ssh-add host", "ssh-add -d key", "ssh-add -D", "ssh-add -T public"])
      expect([line, await succeeds(line)]).toEqual([line, false]);
    for (let type = 0; type < 256; type++)
      if (type !== Message.REQUEST_IDENTITIES) expect(await ask(message(type, string("x")))).toBe(Message.FAILURE);
    expect(await ask(Buffer.alloc(0))).toBe(Message.FAILURE);
    const oversized = connect(at("socket")).on("error", () => {});
    oversized.resume().write(uint32(2 ** 30));
    await once(oversized, "close");
    expect(audit.every(({ use }) => use === "refused")).toBe(true);

    expect(await signs("git")).toBe(true);
    expect(await succeeds("echo text | ssh-keygen -Y check-novalidate -n git -s signature")).toBe(true);
    expect(audit.at(-1)).toMatchObject({ use: "signature" });
    setPolicy({ signing: undefined });
    expect(await signs("git")).toBe(false);
    expect(lastRefusal()).toMatch(/may not sign commits.*farhand-daemon ssh sign/);
  });

  test("it signs no login unless the server itself has signed that session", async () => {
    const { key, hostKey, ask, lastRefusal } = await startRig();
    const session = randomBytes(32);
    const login = Buffer.concat([
      ...[string(session), Buffer.of(50), string(USER), string("ssh-connection"), string("publickey"), Buffer.of(1)],
      ...[string("ssh-ed25519"), string(blobOf(key))],
    ]);
    const request = message(Message.SIGN_REQUEST, string(blobOf(key)), string(login), uint32(0));
    const wrongSignature = Buffer.concat([string("ssh-ed25519"), string(randomBytes(64))]);
    const binding = (id) =>
      message(
        Message.EXTENSION,
        ...["session-bind@openssh.com", blobOf(hostKey), id, wrongSignature].map(string),
        Buffer.of(0),
      );
    for (const before of [[], [binding(randomBytes(32))]]) {
      expect(await ask(...before, request)).toBe(Message.FAILURE);
      expect(lastRefusal()).toMatch(/doesn't prove which server/);
    }
    expect(await ask(binding(session), request)).toBe(Message.FAILURE);
    expect(lastRefusal()).toMatch(/couldn't verify the server's signature/);
  });
});
