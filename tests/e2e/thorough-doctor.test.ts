import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { describeMachine, runCheck } from "../../daemon/cli/thorough/checks.ts";
import { startTrial } from "../../daemon/cli/thorough/trial.ts";
import { withoutSecrets } from "../../daemon/cli/thorough/without-secrets.ts";
import { makeComputer, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";

const canRun = process.platform === "linux" && has("bubblewrap") && has("socat") && has("curl");

/** An unpaired computer with a temporary folder of its own. `programs` come first on its PATH. */
function computerWith(programs = {}) {
  const computer = makeComputer();
  onTestFinished(computer.close);
  const [tmp, bin] = ["tmp", "bin"].map((name) => join(computer.root, name));
  for (const folder of [tmp, bin]) mkdirSync(folder);
  for (const [name, text] of Object.entries(programs)) writeFileSync(join(bin, name), text, { mode: 0o755 });
  writeFileSync(join(computer.userHome, ".bash_profile"), `PATH=${bin}:$PATH\n`);
  const env = { TMPDIR: tmp, PATH: bin + delimiter + process.env.PATH, HTTPS_PROXY: "http://me:hunter2@localhost:9" };
  const files = () => readdirSync(computer.root, { recursive: true }).sort();
  const processes = () => readdirSync("/proc").filter((pid) => environmentOf(pid).includes(computer.userHome));
  const start = () => computer.start("farhand-daemon", ["doctor", "--thorough", "--json"], { env });
  return { tmp, files, processes, start };
}

function environmentOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/environ`, "utf8");
  } catch {
    return "";
  }
}

describe.runIf(canRun)("doctor --thorough", () => {
  test.runIf(process.env.THOROUGH)(
    "it fails only the checks that a broken curl affects, shows no secret, and leaves nothing behind",
    async () => {
      const { start, files, processes } = computerWith({ curl: '#!/bin/sh\necho "$HTTPS_PROXY $*"\nexit 60\n' });
      const before = files();
      const { code, stdout } = await start().finished;
      const { items } = JSON.parse(stdout);
      expect(items.filter(({ state }) => state !== "ok").map(({ check, state }) => `${check} ${state}`)).toEqual([
        "curl fail",
        "secret fail",
        "network fail",
      ]);
      expect([code, items.length]).toEqual([1, 17]);
      expect(stdout).toContain("exited with code 60.\\nhttp://***@127.0.0.1:");
      expect(stdout).not.toMatch(/hunter2|[\da-f]{24}/);
      expect(files()).toEqual(before);
      await expect.poll(processes).toEqual([]);
    },
  );

  test("an interrupted run leaves nothing behind", async () => {
    const { tmp, start, files, processes } = computerWith();
    const before = files();
    const doctor = start();
    await until(() => readdirSync(tmp).some((name) => name.startsWith("farhand-trust-")));
    expect(await doctor.kill("SIGINT")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("Stopped"),
    });
    expect(files()).toEqual(before);
    await expect.poll(processes).toEqual([]);
  });
});

describe.runIf(canRun)("each check fails on a machine with its fault", () => {
  let computer;
  let trial;
  const startedIn = process.cwd();
  beforeAll(async () => {
    computer = makeComputer({}, { layout: { home: "trial/home" } });
    mkdirSync(join(computer.root, "trial"));
    vi.stubEnv("HOME", computer.userHome);
    vi.stubEnv("NODE_EXTRA_CA_CERTS", undefined);
    trial = await startTrial(join(computer.root, "trial"), { kind: "bubblewrap" });
  });
  afterAll(async () => {
    await trial.close();
    process.chdir(startedIn);
    vi.unstubAllEnvs();
    await computer.close();
  });

  /** A machine that changes each operation of one kind before it runs it. */
  const changing = (kind, change) => () => ({
    start({ operation, ...job }) {
      const value = operation.case === kind ? { ...operation.value, ...change(operation.value) } : operation.value;
      return trial.start({ ...job, operation: { ...operation, value } });
    },
  });
  const rewriting = (rewrite) => changing("command", ({ line }) => ({ line: rewrite(line) }));
  const withPolicy = (setting) => () => {
    const path = join(computer.home, "policy.toml");
    const before = readFileSync(path, "utf8");
    writeFileSync(path, `${setting}\n${before}`);
    onTestFinished(() => writeFileSync(path, before));
  };
  const withSurvivor = () => ({
    start(job) {
      const survivor = trial.start(job);
      onTestFinished(() => survivor.stop());
      return trial.start(job);
    },
  });
  const withoutUndo = ({ work }) => (work.case === "inPlaceMove" ? { work: { ...work, value: {} } } : {});
  const withServers = (swap) => () => ({ servers: { ...trial.servers, ...swap(trial.servers) } });

  test.each([
    ["shell", rewriting((line) => line.split("\n")[0]), "second line didn't run"],
    ["shell", rewriting((line) => line.replaceAll("\\\\", "\\")), "as it was written"],
    ["terminal", changing("command", () => ({ pty: false })), "didn't get a terminal"],
    ["temp", rewriting((line) => `TMPDIR=/usr; ${line}`), "can't use its temporary folder"],
    ["socket", rewriting((line) => `TMPDIR+=/${"x".repeat(90)}; mkdir $TMPDIR; ${line}`), "can't use a Unix socket"],
    ["stop", withSurvivor, "went on after its command was stopped"],
    ["files", changing("edit", () => ({ newText: "other" })), "An edit didn't leave"],
    ["task", rewriting((line) => line.replace("-am", "--no-verify -am")), "hook didn't run"],
    ["undo", changing("folderWork", withoutUndo), "didn't bring the files back"],
    ["curl", changing("command", () => ({ secrets: [] })), "didn't bring the secret"],
    ["git", changing("command", () => ({ secrets: [] })), "git can't get through"],
    ["secret", withServers(({ bound }) => ({ allowed: bound })), "went to a host that isn't its own"],
    ["network", withServers(({ allowed }) => ({ unlisted: allowed })), "reached a port"],
    ["network", withPolicy('profile = "full"'), "reached a port"],
    ["reads", withPolicy('profile = "full"'), "It read a secret's file"],
    ["writes", withPolicy('profile = "full"'), "policy.toml, .git/config, .git/hooks/commit-msg"],
    ["paths", withPolicy('hidden = ["!.env"]'), "A read of .env wasn't denied"],
  ])("%s", async (name, fault, text) => {
    expect(await runCheck({ ...trial, ...fault() }, name)).toEqual({
      state: "fail",
      text: expect.stringContaining(text),
    });
  });

  test("sandbox", () => {
    expect(describeMachine({ kind: "none", problem: "It broke." }).sandbox).toEqual({
      state: "fail",
      text: "It broke.",
    });
  });
});

test.each([
  ["fatal: unable to access 'https://me:hunter2@git.example/x'", "fatal: unable to access 'https://***@git.example/x'"],
  ["> Proxy-Authorization: Basic am9iOng=", "> Proxy-Authorization: Basic ***"],
  ["NPM_TOKEN=hunter2 _authToken=hunter2", "NPM_TOKEN=*** _authToken=***"],
  [`farhand_placeholder_${"a1".repeat(16)}`, "farhand_placeholder_***"],
  ["/trial/x: Permission denied", "$TRIAL/x: Permission denied"],
])("a report doesn't show %s", (text, shown) => {
  expect(withoutSecrets(text, "/trial")).toBe(shown);
});
