/**
 * Upgrades by swapping the launcher or the single executable. Running jobs are unaffected, because their keepers run
 * from their own files.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, closeSync, copyFileSync, fsyncSync, linkSync, openSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { syncFolder } from "../../common/atomic-write.ts";
import { tryLock } from "../../common/lock.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { RELEASE } from "../../common/versions.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { addressesOf, type Identity, requireIdentity } from "../link/identity.ts";
import { contains, realPath } from "../policy/real-path.ts";
import { ownProgram } from "../processes/own-program.ts";
import { TREE_VARIABLE } from "../processes/process-tree.ts";
import { serviceFor } from "../service/choose.ts";
import { untilLinked } from "../service/health.ts";
import { launcherOf, launcherRuns, writeLauncher } from "../service/launcher.ts";
import { removeOldReleases } from "../service/old-releases.ts";
import { adoptEnvironment, readServiceRecord } from "../service/record.ts";
import { runningDaemon } from "../service/running.ts";
import { runTool } from "../service/service.ts";
import { fetchManifest, fetchRelease, isOlder, requireNewEnoughNode } from "./fetch-release.ts";
import { policyInForce } from "./machine-state.ts";
import { requireNoForegroundDaemon } from "./service.ts";

/** How long the new daemon must stay linked for the upgrade to count. */
const STEADY_MS = 2000;
const UNCHANGED = "Nothing was changed.";

/** With no file, the new daemon comes from the brain. */
export async function upgrade(file: string | undefined, options: { wait: string }): Promise<void> {
  if (process.env[TREE_VARIABLE]) throw new Problem("A job can't upgrade the daemon.", "Run this at the machine.");
  const waitMs = Number(options.wait) * 1000;
  if (!(waitMs > 0)) throw new Problem("--wait must be a number of seconds.");
  const paths = statePaths();
  const identity = requireIdentity(paths);
  const record = readServiceRecord(paths);
  if (record) adoptEnvironment(record);
  const program = record?.program ?? ownProgram();
  const target = fileToSwap(paths, program, file);
  const isServing = requireNoForegroundDaemon(paths) !== undefined;
  if (!tryLock(paths.upgradeLock).held) throw new Problem("Another upgrade is under way here.", "Wait for it to end.");
  const note = runningDaemon(paths)?.note;
  if (note && !note.linked && !note.problem.includes("Upgrade the daemon")) {
    throw new Problem(
      `The daemon has no link now, so a new one couldn't be judged. ${UNCHANGED}\n${note.problem}`,
      "To try all the same, run `farhand-daemon stop` first.",
    );
  }

  // These names include the pid, because on Windows a keeper may still run from a file that an earlier upgrade put
  // aside.
  const beside = (name: string) => target.replace(/(\.exe|\.cjs)?$/i, `.${name}-${process.pid}$1`);
  const [draft, previous] = [beside("new"), beside("previous")];
  let release: string;
  try {
    if (file !== undefined) copyExecutable(file, draft);
    else if (!(await draftLauncher(paths, identity, draft))) return console.log("This is the brain's daemon already.");
    release = await releaseOf([...program.slice(0, -1), draft]);
  } catch (error) {
    discard(draft);
    throw new Problem(`Can't upgrade to ${file ?? "the brain's daemon"}: ${messageOf(error)}`, UNCHANGED);
  }
  // Ignore signals until the new daemon is verified, so that closing the terminal can't leave a broken one installed.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
  replace(target, draft, previous);
  const prove = () => (isServing ? proveAsService(paths, waitMs) : proveAlone(paths, program, waitMs));
  try {
    await prove();
  } catch (error) {
    replace(target, previous, draft);
    discard(draft);
    const after = isServing ? await prove().then(() => "It is linked again.", messageOf) : "";
    throw new Problem(
      `Release ${release} didn't connect. ${messageOf(error)}`,
      `Rolled back to the daemon from before. ${after}`.trimEnd(),
    );
  }
  discard(previous);
  console.log(`Upgraded ${target} to ${release}, and the brain has seen it. Running jobs carried on.`);
}

/**
 * A daemon is upgraded the way it was installed, so one that didn't come from the brain never runs the brain's code.
 */
function fileToSwap(paths: StatePaths, [program = "", script]: string[], file: string | undefined): string {
  if (script === undefined) {
    if (file === undefined) {
      throw new Problem("This daemon is a single executable.", "Name the new one: `farhand-daemon upgrade FILE`.");
    }
    requireOutOfJobsReach(paths, program);
    return program;
  }
  if (realPath(script) !== realPath(launcherOf(paths))) {
    throw new Problem(
      "This daemon runs on Node from a package or a checkout, which it can't swap.",
      "Update the package with npm or git, then run `farhand-daemon install`. Running jobs carry on.",
    );
  }
  if (file === undefined) return script;
  throw new Problem(
    "This daemon came from the brain, and so do its upgrades.",
    "Run `farhand-daemon upgrade` with no file.",
  );
}

/** A sandbox protects the file that was there when its job started, but not a file that later replaces it. */
function requireOutOfJobsReach(paths: StatePaths, target: string): void {
  const holds = (folder: string) => contains(realPath(folder), target);
  const workspace = policyInForce(paths).policy?.workspaces.find(holds);
  if (!workspace || holds(join(homedir(), ".local", "bin"))) return;
  throw new Problem(
    `${target} is in the workspace ${workspace}, where a job could change it during the swap.`,
    "Move it to ~/.local/bin, run `farhand-daemon install` from there, and try again.",
  );
}

function copyExecutable(file: string, draft: string): void {
  copyFileSync(file, draft);
  chmodSync(draft, 0o755);
  const copy = openSync(draft, "r+");
  fsyncSync(copy);
  closeSync(copy);
}

/** Downloads the brain's daemon and writes a launcher for it. Returns false if that daemon is in use already. */
async function draftLauncher(paths: StatePaths, identity: Identity, draft: string): Promise<boolean> {
  const source = { ...identity, addresses: addressesOf(identity) };
  const manifest = await fetchManifest(source);
  if (isOlder(manifest.release, RELEASE)) {
    throw new Problem(`It is release ${manifest.release}, and this is ${RELEASE}.`, "Upgrade the brain first.");
  }
  requireNewEnoughNode(manifest);
  removeOldReleases(paths);
  const release = basename(await fetchRelease(paths, source, manifest));
  if (launcherRuns(paths, release)) return false;
  writeLauncher(paths, release, draft);
  return true;
}

/** Asks a program for its release, which also proves that it runs on this machine. */
async function releaseOf([program = "", ...args]: string[]): Promise<string> {
  const release = (await runTool(program, [...args, "--version"])).trim();
  if (/^\d+\.\d+\.\d+\S*$/.test(release)) return release;
  throw new Error("it isn't a farhand-daemon executable.");
}

/** `target` exists at every moment, except on Windows, where a running program can only be moved aside first. */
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

/** With no service running, the new daemon runs just long enough to prove that it links. */
async function proveAlone(paths: StatePaths, [program = "", ...args]: string[], waitMs: number): Promise<void> {
  const daemon: ChildProcess = spawn(program, [...args, "run"], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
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
