import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { hasEnded, type JobRecord } from "../jobs/journal.ts";
import type { Audit } from "./audit.ts";

/** Logs a job that has just ended without starting. A keeper logs the others. */
export function auditRefusal(audit: Audit, record: JobRecord | undefined): void {
  if (!record || !hasEnded(record) || record.keeper !== null) return;
  const { id: job, scope, summary, state, reason } = record;
  audit({ kind: "job", event: "refused", job, scope, summary, state: JobState[state].toLowerCase(), reason });
}
