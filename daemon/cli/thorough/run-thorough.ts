/** `doctor --thorough`. The checks run in a separate process, so that this one can clean up however they end. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { untilAskedToStop } from "../../../common/command-line.ts";
import { tryLock } from "../../../common/lock.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { Journal } from "../../jobs/journal.ts";
import { cancelEverything } from "../../jobs/rules.ts";
import { type StatePaths, statePaths } from "../../jobs/state-folder.ts";
import { inheritedEnvironment } from "../../processes/environment.ts";
import { bundlePath } from "../../processes/own-program.ts";
import { waitFor } from "../../processes/wait-for.ts";
import { removeDeadLinks } from "../../sandbox/macos/job-folder.ts";
import { removeFolder } from "../../sandbox/scope-folders.ts";
import type { Findings } from "../findings.ts";
import { withoutSecrets } from "./without-secrets.ts";

/** The checks stop by themselves sooner. This limit is for a process that hangs. */
const KILL_AFTER_MS = 58_000;
const KEEPER_EXIT_MS = 10_000;

export async function runThorough(): Promise<Findings> {
  const stopped = untilAskedToStop();
  const root = makeRoot();
  const paths = statePaths(join(root, "home"));
  try {
    const findings = await runChecks(root, paths, stopped);
    const shown = Object.entries(findings).map(([check, { state, text }]) => [
      check,
      { state, text: withoutSecrets(text, root) },
    ]);
    return Object.fromEntries(shown);
  } finally {
    await endKeepers(paths);
    await removeFolder(root);
    if (process.platform === "darwin") removeDeadLinks();
  }
}

function makeRoot(): string {
  try {
    return realpathSync.native(mkdtempSync(join(tmpdir(), "farhand-doctor-")));
  } catch (error) {
    throw new Problem(
      `Can't make a temporary folder: ${messageOf(error)}.`,
      "Set TMPDIR to one that you can write to.",
    );
  }
}

async function runChecks(root: string, { home }: StatePaths, stopped: Promise<void>): Promise<Findings> {
  // The checks reach only their own loopback servers, so they need no upstream proxy, nor its password.
  const inherited = Object.entries(inheritedEnvironment()).filter(([name]) => !/_proxy$/i.test(name));
  const checks = spawn(process.execPath, [bundlePath("thorough-checks")], {
    cwd: root,
    env: { ...Object.fromEntries(inherited), FARHAND_HOME: home },
    stdio: ["ignore", "ignore", "pipe", "ipc"],
    timeout: KILL_AFTER_MS,
    killSignal: "SIGKILL",
    windowsHide: true,
  });
  let findings: Findings | undefined;
  let complaint = "";
  let wasStopped = false;
  checks.on("message", (message: Findings) => {
    findings = message;
  });
  checks.stderr?.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(-2000);
  });
  void stopped.then(() => {
    wasStopped = true;
    if (checks.connected) checks.send("stop", () => {});
  });
  const [code, signal] = await once(checks, "close");
  if (wasStopped) throw new Problem("Stopped before the checks had ended.");
  if (findings) return findings;
  throw new Problem(withoutSecrets(`The checks ended with ${signal ?? `code ${code}`}.\n${complaint.trim()}`, root));
}

/** A keeper that has lost its daemon exits once its last job has ended. */
async function endKeepers(paths: StatePaths): Promise<void> {
  if (!existsSync(paths.journal)) return;
  const journal = new Journal(paths.journal);
  cancelEverything(journal, "The checks are over.");
  journal.close();
  const isHeld = (name: string) => {
    const lock = tryLock(join(paths.keepers, name));
    if (lock.held) lock.release();
    return !lock.held;
  };
  const locks = () => readdirSync(paths.keepers).filter((name) => name.endsWith(".lock"));
  await waitFor(() => !locks().some(isHeld), KEEPER_EXIT_MS);
}
