import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Journal } from "./journal.ts";

const POLL_MS = 200;

/** Lets a keeper poll the journal for requests to stop its jobs, so that `pause` works without a daemon. */
export function watchStopRequests(journal: Journal, keeperId: string, stop: (jobId: string, reason: string) => void) {
  const asked = `select id, stop_reason as reason from jobs
    where state = ${JobState.RUNNING} and keeper = ? and stop_reason is not null`;
  setInterval(() => {
    try {
      for (const { id, reason } of journal.sql(asked).all(keeperId)) stop(id, reason);
    } catch {
      // The journal can't be read just now. The next poll finds the same requests.
    }
  }, POLL_MS).unref();
}
