import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import type { AuditEntry } from "../audit/audit.ts";
import type { JobEnd } from "../jobs/journal.ts";

export function startedEntry({ scope, operation }: Job, { jobId, path, profile, unconfined }: Grant): AuditEntry {
  const command = operation.case === "command" ? operation.value : undefined;
  const target = operation.value && "jobId" in operation.value ? operation.value.jobId : path;
  return {
    kind: "job",
    event: "started",
    job: jobId,
    scope,
    operation: operation.case === "folderWork" ? `folder ${operation.value.work.case}` : operation.case,
    summary: command?.line ?? (operation.case === "attach" ? operation.value.name : target),
    path: path || undefined,
    profile,
    confined: !unconfined,
    secrets: command?.secrets,
  };
}

export function endedEntry({ scope }: Job, { jobId }: Grant, { state, exitCode, reason }: JobEnd): AuditEntry {
  const end = { state: JobState[state]?.toLowerCase(), exitCode, reason: reason || undefined };
  return { kind: "job", event: "ended", job: jobId, scope, ...end };
}
