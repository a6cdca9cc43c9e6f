import { existsSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { untilAskedToStop } from "../../common/command-line.ts";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { tryLock } from "../../common/lock.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { OwnerWatch } from "../approvals/watch.ts";
import { openAudit } from "../audit/audit.ts";
import { Journal } from "../jobs/journal.ts";
import { cancelEverything } from "../jobs/rules.ts";
import { parseAddress } from "../link/address.ts";
import { readIdentity, saveIdentity } from "../link/identity.ts";
import type { Machine } from "../link/machine.ts";
import { stayLinked } from "../link/stay-linked.ts";
import { LivePolicy, noPolicy } from "../policy/live-policy.ts";
import { startHousekeeping } from "../runner/housekeeping.ts";
import { Runner } from "../runner/runner.ts";
import { testSandbox } from "../sandbox/self-test.ts";
import { makeStateFolder, type StatePaths, statePaths } from "../state-folder.ts";
import { HOW_TO_PAIR } from "./notices.ts";
import { sandboxFacts } from "./sandbox-facts.ts";

const EXIT_ALREADY_RUNNING = 3;
const EXIT_REVOKED = 4;
const STOP_JOBS_TIMEOUT_MS = 10_000;
const STOP_JOBS_POLL_MS = 50;

export async function run(options: { brain?: string }): Promise<void> {
  const askedToStop = untilAskedToStop();
  const paths = statePaths();
  if (options.brain !== undefined) parseAddress(options.brain);
  const identity = readIdentity(paths.identity);
  if (!identity) throw new Problem(`This machine isn't paired with a brain (nothing in ${paths.folder}).`, HOW_TO_PAIR);

  makeStateFolder(paths);
  const lock = tryLock(paths.lock);
  if (!lock.held) {
    const cause = `Another daemon (pid ${lock.holderPid ?? "unknown"}) is already running on ${paths.home}.`;
    return exit(EXIT_ALREADY_RUNNING, `${cause}\nStop it first, or give this one another FARHAND_HOME.`);
  }
  // Keepers' sockets are named relative to their folder.
  process.chdir(paths.keepers);
  const machine = await startMachine(paths);

  const addresses = options.brain ? [options.brain] : identity.addresses;
  const link = identity.revoked ? identity : stayLinked({ identity, identityPath: paths.identity, addresses, machine });
  const revoked = await Promise.race([link, askedToStop.then(() => undefined)]);
  if (revoked) {
    await stopAllJobs(machine, "The machine was revoked.");
    saveIdentity(paths.identity, { ...revoked, revoked: true });
    const cause = `The brain has revoked this machine ("${revoked.name}"), so its jobs were stopped.`;
    return exit(EXIT_REVOKED, `${cause}\n${HOW_TO_PAIR}`);
  }
  log.info("Stopped. Running jobs carry on, and are reported when the daemon is back.");
  process.exit(0);
}

async function startMachine(paths: StatePaths): Promise<Machine> {
  if (!existsSync(paths.policy)) throw noPolicy(paths.policy);
  const policy = new LivePolicy(paths.policy);
  const books = { journal: new Journal(paths.journal), audit: openAudit(paths) };
  const sandbox = await testAndRecordSandbox(paths);
  const facts = () => sandboxFacts(sandbox, policy.current(), paths.home);
  const { sandboxProblem, sandboxNotice } = facts();
  log[sandboxProblem ? "warn" : "info"](sandboxNotice);

  const runner = new Runner(books, policy, paths, sandbox);
  startHousekeeping(books.journal, paths.spool, runner);
  const owner = new OwnerWatch(books, policy, runner);
  return { ...books, policy, runner, owner, spool: paths.spool, sandboxInForce: () => facts().sandbox };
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
  const deadline = performance.now() + STOP_JOBS_TIMEOUT_MS;
  while (journal.count(JobState.RUNNING) > 0 && performance.now() < deadline) await sleep(STOP_JOBS_POLL_MS);
}

function exit(code: number, message: string): void {
  process.stderr.write(`${message}\n`, () => process.exit(code));
}
