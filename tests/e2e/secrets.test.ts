import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startBus } from "../support/keyring.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startLinked } from "../support/test-brain.ts";
import { basicPair, echoHeaders, HOST_CERTIFICATE, startGitHost, startHost } from "../support/test-host.ts";
import { setSecret } from "../support/test-secrets.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { scratchFolder } from "../unit/daemon/scratch.ts";

const VALUE = "test_7Qm2xVb9Lk4Rz8Tn1Wc6Yd3Hf5Js0PaE";
const TRACES = [VALUE, btoa(`x-access-token:${VALUE}`), btoa(`me:${VALUE}`)];
const holdsValue = (bytes) => TRACES.some((trace) => bytes.includes(trace));
const PARTS = ["bubblewrap", "socat", "git", "curl", "gnome-keyring", "dbus"];

/** An unlocked keyring, and the environment of a daemon that uses it and trusts the test's hosts. */
async function startDesktop() {
  const bus = await startBus();
  await bus.unlock();
  const hostCa = join(scratchFolder(), "host.pem");
  writeFileSync(hostCa, HOST_CERTIFICATE);
  return { bus, env: { ...bus.env, NODE_EXTRA_CA_CERTS: hostCa } };
}

/** By another process, since closing a database's file here could drop locks, and files come and go meanwhile. */
function filesHoldingValue(...folders) {
  const script = 'grep -rlsF -D skip -f - "$@"; true';
  return `${execFileSync("sh", ["-c", script, "sh", ...folders], { input: TRACES.join("\n") })}`;
}

/** The arguments and environment of a process and all beneath it. */
function processTexts(pid) {
  const tasks = readdirSync(`/proc/${pid}/task`);
  const children = tasks.flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );
  const own = ["cmdline", "environ"].map((file) => readFileSync(`/proc/${pid}/${file}`, "latin1"));
  return [...own, ...children.flatMap(processTexts)];
}

/** Every field of decoded messages, with bytes as text. */
function textsIn(field) {
  if (field instanceof Uint8Array) return [`${Buffer.from(field)}`];
  return typeof field === "object" ? Object.values(field).flatMap(textsIn) : [`${field}`];
}

describe.skipIf(process.platform !== "linux" || !PARTS.every(has))("with a real sandbox and keyring", () => {
  test("the agent pushes a branch and calls the API with a secret that nothing of Farhand's ever holds", async () => {
    const host = await startGitHost(scratchFolder(), VALUE);
    const command = [
      "git init -q shop && cd shop && git remote add origin git@localhost:acme/shop.git",
      "git -c user.name=A -c user.email=a@b commit -q --allow-empty -m fix",
      "GIT_SSH_COMMAND=false GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git push -q origin HEAD:refs/heads/fix 2> push.log",
      "env | tee env.txt",
      `curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://localhost:${host.port}/user`,
    ].join(" && ");
    const world = await startWorld({
      script({ role, news }) {
        if (role === "router") {
          if (news.includes("Created task_") || news.includes("is done]")) return { text: "Noted." };
          return calls(["delegate", { title: "Push", brief: "Push the fix." }]);
        }
        if (news.includes("exited with code")) return calls(["report", { status: "done", text: "Pushed." }]);
        return calls(["start", { command, secrets: ["GITHUB_TOKEN"] }]);
      },
    });
    const laptop = await world.addMachine("laptop", { env: (await startDesktop()).env });
    const set = await setSecret(laptop, `${VALUE}\n`, "GITHUB_TOKEN", "--host", `localhost:${host.port}`);

    const asked = await world.farhand("ask", "push the fix", "--wait");

    const toModel = JSON.stringify(world.model.requests.map(({ body }) => body));
    expect(world.model.requests.findLast(({ role }) => role === "worker").news).toContain(
      `"login":"alice","sent":"Bearer ***`,
    );
    expect(host.branches()).toEqual(["fix"]);
    expect(readFileSync(join(laptop.workspace, "shop/env.txt"), "utf8")).toContain("GITHUB_TOKEN=farhand_placeholder_");
    const logs = [set, asked, world.brain, laptop.daemon].flatMap(({ stdout, stderr }) => [stdout, stderr]);
    expect([toModel, ...logs].filter(holdsValue)).toEqual([]);
    // The search does find the value where it is.
    const control = join(laptop.workspace, "control");
    writeFileSync(control, VALUE);
    expect(filesHoldingValue(laptop.root, world.server.root)).toBe(`${control}\n`);
    expect((await laptop.cli("audit")).stdout).toContain("GITHUB_TOKEN");
  });

  test("no frame on the link and no process's arguments or environment holds the value, even from a host that echoes it", async () => {
    const host = await startHost(echoHeaders);
    const { brain, machine } = await startLinked({ environment: (await startDesktop()).env });
    await setSecret(machine, VALUE, "TOKEN", "--host", `localhost:${host.port}`);
    const frames = [];
    brain.onFrame = (frame) => frames.push(frame);
    const url = `https://localhost:${host.port}`;
    const requests = `curl -sv -u me:$TOKEN ${url}; npm whoami --no-update-notifier --registry ${url}`;

    const id = brain.start(`${requests}; env; sh -c ': > asked; read -r _'`, { secrets: ["TOKEN"], takesInput: true });
    await until(() => readdirSync(machine.workspace).includes("asked"));
    // A process that ends during the walk spoils it, and it is made again.
    const walk = async () => machine.keeperPids().flatMap(processTexts);
    const processes = await until(() => walk().catch(() => undefined));
    brain.cancel(id);
    await brain.ended(id);

    expect([basicPair(host.seen[0]), host.seen[1].headers.authorization]).toEqual([`me:${VALUE}`, `Bearer ${VALUE}`]);
    expect(processes.join()).toContain("TOKEN=farhand_placeholder_");
    const link = textsIn(frames).join();
    expect(link).toContain("Basic ****");
    expect([link, ...processes].filter(holdsValue)).toEqual([]);
  });

  test("a keychain that is locked or silent fails only the jobs that need it, within 5 s, and loses nothing", async () => {
    const host = await startHost();
    const { bus, env } = await startDesktop();
    const { brain, machine } = await startLinked({ environment: env });
    const value = "a line with é and 🔑\n".repeat(170).trim();
    const set = (text) => setSecret(machine, text, "KEY", "--host", `localhost:${host.port}`);
    const use = () => brain.run(`curl -so /dev/null -u me:$KEY https://localhost:${host.port}`, { secrets: ["KEY"] });
    await set(value);
    await brain.run("true");

    for (const [fault, cause] of [
      [bus.lock, "is locked"],
      [bus.freeze, "didn't answer"],
    ]) {
      fault();
      const started = performance.now();
      const [job, write, other] = await Promise.all([use(), set("replacement"), brain.run("true")]);
      expect(performance.now() - started).toBeLessThan(5000);
      expect(job).toMatchObject({ state: "FAILED", reason: expect.stringContaining(cause) });
      expect(write).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
      expect(other).toMatchObject({ state: "EXITED", exitCode: 0 });
    }

    await bus.unlock();
    await use();
    expect(host.seen.map(basicPair)).toEqual([`me:${value}`]);
  });

  test("an exposed secret reaches its job after approval, and is masked before anything keeps it", async () => {
    const { brain, machine } = await startLinked();
    const value = `first it's line\n${VALUE}\nthird "é" line`;
    await setSecret(machine, value, "PASSWORD", "--exposed", "--store", "file");
    const halves = "head -c 30 got; sleep 1; tail -c +31 got; echo";
    const line = `printf %s "$PASSWORD" > got; echo "$PASSWORD"; echo $PASSWORD; ${halves}; base64 got; set -x; : "$PASSWORD"`;

    const id = brain.start(line, { secrets: ["PASSWORD"], pty: true });
    const waiting = await until(async () => JSON.parse((await machine.cli("approvals", "--json")).stdout).items[0]);
    await machine.cli("approve", waiting.id);

    expect((await brain.ended(id)).text).toMatch(/^(\[masked\]\r\n){4}\++ : '\[masked\]'\r\n$/);
    expect(readFileSync(join(machine.workspace, "got"), "utf8")).toBe(value);
    expect(filesHoldingValue(machine.home)).toBe(`${join(machine.home, "daemon/secrets/PASSWORD")}\n`);
  });
});
