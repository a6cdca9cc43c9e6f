/** Swaps the single executable. Jobs belong to keepers, which run from files of their own, and notice nothing. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, closeSync, copyFileSync, fsyncSync, linkSync, openSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { syncFolder } from "../../common/atomic-write.ts";
import { tryLock } from "../../common/lock.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { requireIdentity } from "../link/identity.ts";
import { contains, realPath } from "../policy/real-path.ts";
import { isSingleExecutable } from "../processes/own-program.ts";
import { TREE_VARIABLE } from "../processes/process-tree.ts";
import { serviceFor } from "../service/choose.ts";
import { untilLinked } from "../service/health.ts";
import { adoptEnvironment, readServiceRecord } from "../service/record.ts";
import { runningDaemon } from "../service/running.ts";
import { runTool } from "../service/service.ts";
import { policyInForce } from "./machine-state.ts";
import { requireNoForegroundDaemon } from "./service.ts";

/** A daemon that links and then falls over hasn't passed. */
const STEADY_MS = 2000;
const UNCHANGED = "Nothing was changed.";

export async function upgrade(file: string, options: { wait: string }): Promise<void> {
  if (process.env[TREE_VARIABLE]) throw new Problem("A job can't upgrade the daemon.", "Run this at the machine.");
  const waitMs = Number(options.wait) * 1000;
  if (!(waitMs > 0)) throw new Problem("--wait must be a number of seconds.");
  const paths = statePaths();
  requireIdentity(paths);
  const target = executableInUse(paths);
  requireOutOfJobsReach(paths, target);
  const isServing = requireNoForegroundDaemon(paths) !== undefined;
  if (!tryLock(paths.upgradeLock).held) throw new Problem("Another upgrade is under way here.", "Wait for it to end.");
  const note = runningDaemon(paths)?.note;
  if (note && !note.linked && !note.problem.includes("Upgrade the daemon")) {
    throw new Problem(
      `The daemon has no link now, so a new one couldn't be judged. ${UNCHANGED}\n${note.problem}`,
      "To try all the same, run `farhand-daemon stop` first.",
    );
  }

  // On Windows, a keeper may still be running from what an earlier upgrade put aside.
  const beside = (name: string) => target.replace(/(\.exe)?$/i, `.${name}-${process.pid}$1`);
  const [draft, previous] = [beside("new"), beside("previous")];
  const release = await stage(file, draft);
  // Between the swap and its verdict, a closed terminal must not leave the machine with a daemon that doesn't work.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
  replace(target, draft, previous);
  const prove = () => (isServing ? proveAsService(paths, waitMs) : proveAlone(paths, target, waitMs));
  try {
    await prove();
  } catch (error) {
    replace(target, previous, draft);
    discard(draft);
    const after = isServing ? await prove().then(() => "It is linked again.", messageOf) : "";
    throw new Problem(
      `Release ${release} didn't connect. ${messageOf(error)}`,
      `Rolled back to the executable from before. ${after}`.trimEnd(),
    );
  }
  discard(previous);
  console.log(`Upgraded ${target} to ${release}, and the brain has seen it. Running jobs carried on.`);
}

function executableInUse(paths: StatePaths): string {
  const [program, script] = readServiceRecord(paths)?.program ?? (isSingleExecutable() ? [process.execPath] : []);
  if (program && !script) return program;
  throw new Problem(
    "This daemon runs on Node, and only the single executable can be swapped.",
    "Update the package with npm or git, then run `farhand-daemon install`. Running jobs carry on.",
  );
}

/** A sandbox protects the file that was there when its job started, and not one that takes its place. */
function requireOutOfJobsReach(paths: StatePaths, target: string): void {
  const holds = (folder: string) => contains(realPath(folder), target);
  const workspace = policyInForce(paths).policy?.workspaces.find(holds);
  if (!workspace || holds(join(homedir(), ".local", "bin"))) return;
  throw new Problem(
    `${target} is in the workspace ${workspace}, where a job could change it during the swap.`,
    "Move it to ~/.local/bin, run `farhand-daemon install` from there, and try again.",
  );
}

/** Copies the file to beside the executable, and gives its release once it has shown that it runs here. */
async function stage(file: string, draft: string): Promise<string> {
  try {
    copyFileSync(file, draft);
    chmodSync(draft, 0o755);
    const copy = openSync(draft, "r+");
    fsyncSync(copy);
    closeSync(copy);
    const release = (await runTool(draft, ["--version"])).trim();
    if (!/^\d+\.\d+\.\d+\S*$/.test(release)) throw new Error("it isn't a farhand-daemon executable.");
    return release;
  } catch (error) {
    discard(draft);
    throw new Problem(`Can't upgrade to ${file}: ${messageOf(error)}`, UNCHANGED);
  }
}

/** There is an executable at `target` at every moment, but on Windows, where one that runs can only be moved aside. */
function replace(target: string, incoming: string, aside: string): void {
  (process.platform === "win32" ? renameSync : linkSync)(target, aside);
  renameSync(incoming, target);
  syncFolder(dirname(target));
}

function discard(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch {
    // On Windows a keeper may still be running from it.
  }
}

async function proveAsService(paths: StatePaths, waitMs: number): Promise<void> {
  const formerPid = runningDaemon(paths)?.pid;
  await serviceFor(paths).restart();
  await requireSteadyLink(paths, formerPid, waitMs);
}

/** With no service running, the new daemon runs just long enough to be seen. */
async function proveAlone(paths: StatePaths, target: string, waitMs: number): Promise<void> {
  const record = readServiceRecord(paths);
  if (record) adoptEnvironment(record);
  const daemon: ChildProcess = spawn(target, ["run"], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
  const ended = once(daemon, "exit");
  const gone = ended.then(([code, signal]) => Promise.reject(new Error(`It ended with ${signal ?? `code ${code}`}.`)));
  try {
    await Promise.race([requireSteadyLink(paths, undefined, waitMs), gone]);
  } finally {
    daemon.kill("SIGKILL");
    await ended;
  }
}

async function requireSteadyLink(paths: StatePaths, formerPid: number | undefined, waitMs: number): Promise<void> {
  const { pid, since } = await untilLinked(paths, formerPid, waitMs);
  await sleep(STEADY_MS);
  const note = runningDaemon(paths)?.note;
  if (note?.pid !== pid || note.since !== since) throw new Error("It linked, but didn't stay linked.");
}
