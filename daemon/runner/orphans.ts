import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { JobRecord, Journal } from "../jobs/journal.ts";
import { SpoolReader } from "../jobs/spool.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { watchFileOf } from "../jobs/watch-file.ts";
import { bundlePath } from "../processes/own-program.ts";
import { birthOf } from "../processes/process-table.ts";
import { ProcessTree, treeIdOf } from "../processes/process-tree.ts";

const GRACE_MS = 1000;
const CHECK_TIMEOUT_MS = 120_000;
const REASON =
  "The machine restarted or its keeper was killed while this job ran, so how it ended is unknown. " +
  "Check its effects before running it again.";

/**
 * Ends the jobs that a dead keeper held. A job is marked lost only after its remaining processes have been killed and
 * its new files have been checked.
 */
export async function endOrphans(journal: Journal, paths: StatePaths, keeperId: string): Promise<void> {
  const orphans = journal.inState(JobState.RUNNING).filter(({ keeper }) => keeper === keeperId);
  const survivors = await Promise.all(
    orphans.map((job) => new ProcessTree(treeIdOf(keeperId, job.id), livingLeader(job)).end(GRACE_MS)),
  );
  const records = orphans.map(({ id }) => watchFileOf(paths.folder, id)).filter((file) => existsSync(file));
  const notes = await checkNewFiles(records, paths.home);
  for (const [at, { id }] of orphans.entries()) {
    const unkilled = survivors[at]?.length ? "Some of its processes couldn't be killed." : "";
    const reason = [REASON, unkilled, notes.get(id)].filter(Boolean).join(" ");
    journal.end(id, { state: JobState.LOST, reason, outputSize: new SpoolReader(paths.spool, id).size });
    log.warn("A job is lost, because its keeper died.", { job: id });
  }
}

/** Holds (quarantines) the autorun files that the keeper would have. Returns the text to add to each job's reason. */
async function checkNewFiles(records: string[], home: string): Promise<Map<string, string>> {
  try {
    if (records.length === 0) return new Map();
    const args = [bundlePath("orphan-check"), home, ...records];
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: "/", timeout: CHECK_TIMEOUT_MS });
    return new Map(stdout.split("\n").flatMap((line) => (line.startsWith("[") ? [JSON.parse(line)] : [])));
  } catch (error) {
    log.error(`Can't check the new files of a dead keeper's jobs: ${messageOf(error)}.`);
    return new Map();
  }
}

/** The pid of the job's first process, unless it has ended. The start time guards against a reused pid. */
function livingLeader({ leaderPid, leaderBirth }: JobRecord): number | undefined {
  return leaderPid !== null && birthOf(leaderPid) === leaderBirth ? leaderPid : undefined;
}
