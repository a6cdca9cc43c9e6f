/** The checks of `doctor --thorough`, in the order of its report. */
import { mkdtempSync } from "node:fs";
import { release } from "node:os";
import { basename, join } from "node:path";
import { messageOf } from "../../../common/problem.ts";
import { RELEASE } from "../../../common/versions.ts";
import { describeSystem } from "../../processes/system.ts";
import type { SandboxStatus } from "../../sandbox/self-test.ts";
import { type Finding, type Findings, fail, ok, warn } from "../findings.ts";
import { sandboxProblemOf } from "../sandbox-facts.ts";
import { checkFiles, checkShell, checkSocket, checkStop, checkTemporary, checkTerminal } from "./command-checks.ts";
import { checkClone, checkInPlace } from "./folder-checks.ts";
import { checkCurl, checkGit, checkNetwork, checkSecret } from "./network-checks.ts";
import { checkFileJobs, checkReads, checkWrites } from "./refusal-checks.ts";
import type { Trial } from "./trial.ts";

const CHECKS = {
  shell: checkShell,
  terminal: checkTerminal,
  temp: checkTemporary,
  socket: checkSocket,
  stop: checkStop,
  files: checkFiles,
  task: checkClone,
  undo: checkInPlace,
  curl: checkCurl,
  git: checkGit,
  secret: checkSecret,
  network: checkNetwork,
  reads: checkReads,
  writes: checkWrites,
  paths: checkFileJobs,
};

type CheckName = keyof typeof CHECKS;

export function describeMachine(sandbox: SandboxStatus): Findings {
  const { system, shell } = describeSystem();
  const lacking = process.platform === "win32" ? warn : fail;
  return {
    system: ok(
      `Farhand ${RELEASE}, ${system} (${release()}, ${process.arch}), Node ${process.versions.node}, ${shell}.`,
    ),
    sandbox:
      sandbox.kind === "none" ? lacking(sandboxProblemOf(sandbox)) : ok(`Jobs run in a ${sandbox.kind} sandbox.`),
  };
}

/** Runs all checks concurrently. Each gives a finding, even if it throws. */
export async function runChecks(trial: Trial): Promise<Findings> {
  const names = Object.keys(CHECKS) as CheckName[];
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await runCheck(trial, name)])));
}

export async function runCheck(trial: Trial, name: CheckName): Promise<Finding> {
  try {
    const folder = mkdtempSync(join(trial.workspace, `${name}-`));
    return await CHECKS[name](trial, { folder, scope: basename(folder) });
  } catch (error) {
    // If the run was stopped, report that: the error would say nothing about what the check tests.
    return fail(trial.stopReason() ?? messageOf(error));
  }
}
