import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { log } from "../../common/log.ts";
import type { JobRecord, Journal } from "../jobs/journal.ts";
import { SpoolReader } from "../jobs/spool.ts";
import { birthOf } from "../processes/process-table.ts";
import { ProcessTree, treeIdOf } from "../processes/process-tree.ts";

const GRACE_MS = 1000;
const REASON =
  "The machine restarted or its keeper was killed while this job ran, so how it ended is unknown. " +
  "Check its effects before running it again.";

/** Ends the jobs that a dead keeper held. Each is called lost only after what was left of its tree has been killed. */
export async function endOrphans(journal: Journal, spool: string, keeperId: string): Promise<void> {
  const orphans = journal.inState(JobState.RUNNING).filter(({ keeper }) => keeper === keeperId);
  await Promise.all(
    orphans.map(async (job) => {
      const survivors = await new ProcessTree(treeIdOf(keeperId, job.id), livingLeader(job)).end(GRACE_MS);
      const reason = survivors.length > 0 ? `${REASON} Some of its processes couldn't be killed.` : REASON;
      journal.end(job.id, { state: JobState.LOST, reason, outputSize: new SpoolReader(spool, job.id).size });
      log.warn("A job is lost, because its keeper died.", { job: job.id });
    }),
  );
}

/** The pid may since have gone to another process. */
function livingLeader({ leaderPid, leaderBirth }: JobRecord): number | undefined {
  return leaderPid !== null && birthOf(leaderPid) === leaderBirth ? leaderPid : undefined;
}
