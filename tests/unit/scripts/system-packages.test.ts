import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ensureSystemPackages, installLine } from "../../../scripts/system-packages.js";

async function ensure(differences, parts = ["git", "postgres"]) {
  const machine = {
    has: (part) => part === "git",
    hasApt: true,
    isRoot: false,
    agrees: vi.fn(async () => true),
    say: vi.fn(),
    run: vi.fn(() => true),
    ...differences,
  };
  await ensureSystemPackages(parts, machine);
  return machine;
}

test("nothing is said or done when everything is there", async () => {
  const { say, run, agrees } = await ensure({ has: () => true });
  for (const step of [say, run, agrees]) expect(step).not.toHaveBeenCalled();
});

test("root gets only what is missing, unasked, and no system database server with it", async () => {
  const { run, agrees } = await ensure({ isRoot: true });
  expect(agrees).not.toHaveBeenCalled();
  expect(run).toHaveBeenCalledWith([
    "sh",
    "-c",
    expect.stringMatching(/create_main_cluster = off.*\d postgresql \|\| exit$/s),
  ]);
});

test("anyone else is asked before sudo runs", async () => {
  const { run, agrees } = await ensure({});
  expect(agrees).toHaveBeenCalledBefore(run);
  expect(run).toHaveBeenCalledWith(["sudo", "sh", "-c", expect.any(String)]);
});

test.each([
  ["the answer is no", { agrees: async () => false }, 0],
  ["the system isn't Debian", { hasApt: false, isRoot: true }, 0],
  ["the install fails", { run: vi.fn(() => false) }, 1],
])("when %s, it prints the line to run and goes on", async (_, differences, runs) => {
  const { run, say } = await ensure(differences);
  expect(run).toHaveBeenCalledTimes(runs);
  expect(say).toHaveBeenLastCalledWith(expect.stringContaining(installLine(["postgres"])));
});

test.skipIf(process.platform !== "linux").each([
  ["all goes well", "true", "true", false],
  ["another package fails to install", "false", "true", true],
  ["the install is interrupted", "kill -INT $$", "true", true],
  ["the service can't be disabled", "true", "false", true],
])("when %s, the system's sshd is disabled or stays barred", async (_, install, disable, isBarred) => {
  const etc = mkdtempSync(join(tmpdir(), "farhand-etc-"));
  onTestFinished(() => rmSync(etc, { recursive: true }));
  const bar = join(etc, "ssh/sshd_not_to_be_run");
  const { run } = await ensure({ isRoot: true }, ["sshd"]);
  const script = run.mock.calls[0][0][2].replaceAll("/etc/", `${etc}/`).replaceAll("apt-get", "apt");
  const fakes = `apt() { [ $1 = update ] || { ls ${bar} && ${install}; }; }; systemctl() { ${disable}; }`;
  expect(spawnSync("sh", ["-c", `${fakes}\n${script}`], { encoding: "utf8" }).stdout).toBe(`${bar}\n`);
  expect(existsSync(bar)).toBe(isBarred);
});
