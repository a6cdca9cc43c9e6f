import { rmSync, writeFileSync } from "node:fs";
import { untilAskedToStop } from "../../common/command-line.ts";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { tryLock } from "../../common/lock.ts";
import { log, logTo } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { openAudit } from "../audit/audit.ts";
import { Journal } from "../jobs/journal.ts";
import { cancelEverything } from "../jobs/rules.ts";
import { makeStateFolder, type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { moveSharedFolders } from "../jobs/work-folders.ts";
import { parseAddress } from "../link/address.ts";
import { addressesOf, HOW_TO_PAIR, requireIdentity, saveIdentity } from "../link/identity.ts";
import type { Machine } from "../link/machine.ts";
import { linkNoteWriter } from "../link/note.ts";
import { stayLinked } from "../link/stay-linked.ts";
import { LivePolicy } from "../policy/live-policy.ts";
import { waitFor } from "../processes/wait-for.ts";
import { ProjectWatch } from "../projects/project-watch.ts";
import { startHousekeeping } from "../runner/housekeeping.ts";
import { OwnerWatch } from "../runner/owner-watch.ts";
import { Runner } from "../runner/runner.ts";
import { testSandbox } from "../sandbox/self-test.ts";
import { appendToLog } from "../service/log-file.ts";
import { isUpgrading, removeOldReleases } from "../service/old-releases.ts";
import { adoptEnvironment, readServiceRecord } from "../service/record.ts";
import { sandboxFacts } from "./sandbox-facts.ts";
import { requireSoundNode } from "./sound-node.ts";

const EXIT_ALREADY_RUNNING = 3;
const EXIT_REVOKED = 4;
const STOP_JOBS_TIMEOUT_MS = 10_000;

export async function run({ brain, service }: { brain?: string; service?: string }): Promise<void> {
  if (!service) return serve(statePaths(), brain, false);
  process.env.FARHAND_HOME = service;
  const paths = statePaths();
  logTo((line) => appendToLog(paths.log, line));
  process.on("uncaughtExceptionMonitor", (error) => log.error(`The daemon crashed: ${error.stack ?? error}`));
  try {
    const record = readServiceRecord(paths);
    if (record) adoptEnvironment(record);
    await serve(paths, brain, true);
  } catch (error) {
    log.error(messageOf(error));
    process.exit(1);
  }
}

async function serve(paths: StatePaths, brain: string | undefined, isService: boolean): Promise<void> {
  const askedToStop = untilAskedToStop();
  requireSoundNode();
  if (brain !== undefined) parseAddress(brain);
  const identity = requireIdentity(paths);

  makeStateFolder(paths);
  const lock = tryLock(paths.lock);
  if (!lock.held) {
    const cause = `Another daemon (pid ${lock.holderPid ?? "unknown"}) is already running on ${paths.home}.`;
    return exit(EXIT_ALREADY_RUNNING, `${cause}\nStop it first, or give this one another FARHAND_HOME.`);
  }
  const onChange = linkNoteWriter(paths.linkNote, isService);
  onChange({ linked: false, problem: "It is only just starting." });
  if (!isUpgrading(paths)) removeOldReleases(paths);
  moveSharedFolders(paths);
  // Keepers' sockets are named relative to their folder.
  process.chdir(paths.keepers);
  const machine = await startMachine(paths);

  const addresses = brain ? [brain] : addressesOf(identity);
  const link = identity.revoked
    ? identity
    : stayLinked({ identity, identityPath: paths.identity, addresses, machine, onChange });
  const revoked = await Promise.race([link, askedToStop.then(() => undefined)]);
  if (revoked) {
    await stopAllJobs(machine, "The machine was revoked.");
    saveIdentity(paths.identity, { ...revoked, revoked: true });
    const problem = `The brain has revoked this machine ("${revoked.name}"), so its jobs were stopped.\n${HOW_TO_PAIR}`;
    if (!isService) return exit(EXIT_REVOKED, problem);
    // A service that exits would just be restarted, so it stays running without dialling the brain.
    log.error(problem);
    onChange({ linked: false, problem });
    setInterval(() => {}, 2 ** 30);
    await askedToStop;
  }
  log.info("Stopped. Running jobs carry on, and are reported when the daemon is back.");
  process.exit(0);
}

async function startMachine(paths: StatePaths): Promise<Machine> {
  const policy = new LivePolicy(paths.policy);
  const books = { journal: new Journal(paths.journal), audit: openAudit(paths) };
  const sandbox = await testAndRecordSandbox(paths);
  const facts = () => sandboxFacts(sandbox, policy.current(), paths.home);
  const { sandboxProblem, sandboxNotice } = facts();
  if (!policy.current().problem) log[sandboxProblem ? "warn" : "info"](sandboxNotice);

  const runner = new Runner(books, policy, paths, sandbox);
  startHousekeeping(books.journal, paths.spool, runner);
  const owner = new OwnerWatch(books, policy, runner);
  const projects = new ProjectWatch(policy, paths.home);
  return { ...books, policy, runner, owner, projects, spool: paths.spool, sandboxInForce: () => facts().sandbox };
}

async function testAndRecordSandbox(paths: StatePaths) {
  rmSync(paths.sandboxTest, { force: true });
  const sandbox = await testSandbox();
  try {
    writeFileSync(paths.sandboxTest, JSON.stringify(sandbox));
  } catch (error) {
    log.warn(`Can't note the sandbox's state for \`status\`: ${messageOf(error)}.`);
  }
  return sandbox;
}

async function stopAllJobs({ journal, runner }: Machine, reason: string): Promise<void> {
  cancelEverything(journal, reason);
  runner.advance();
  await waitFor(() => journal.count(JobState.RUNNING) === 0, STOP_JOBS_TIMEOUT_MS);
}

function exit(code: number, message: string): void {
  process.stderr.write(`${message}\n`, () => process.exit(code));
}
