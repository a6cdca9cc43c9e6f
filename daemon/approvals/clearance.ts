/** Between the policy check and the launch: a job that needs approval goes no further until it has it. */
import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { MAX_OPEN_APPROVALS } from "../../common/limits.ts";
import type { JobEnd, Journal } from "../jobs/journal.ts";
import type { Policy } from "../policy/policy.ts";
import { isRelayable } from "./answers.ts";
import { signerOf, trustedPasskeys } from "./passkeys.ts";
import { type Approval, addApproval, selectApprovals } from "./records.ts";

interface Wanted {
  needs: string[];
  confined: boolean;
  path?: string;
}

type Clearance = { kind: "cleared"; confined: boolean } | { kind: "held" } | { kind: "refused"; end: JobEnd };

const approvalsOf = (journal: Journal, jobId: string) => selectApprovals(journal, "job_id = ? and host is null", jobId);

/** Called before every launch, so a job whose needs have grown, or whose path now leads elsewhere, asks again. */
export function clearJob(journal: Journal, policy: Policy, id: string, job: Job, checked: Wanted): Clearance {
  const wanted = withInherited(journal, job, checked);
  const isGiven = (approval: Approval) => covers(approval, wanted) && stillCounts(journal, approval, policy);
  if (wanted.needs.length === 0 || approvalsOf(journal, id).some(isGiven)) {
    return { kind: "cleared", confined: wanted.confined };
  }

  const { operation } = job;
  if (operation.case === "input" && journal.find(operation.value.jobId)?.state !== JobState.RUNNING) {
    const reason = `Command ${operation.value.jobId} isn't running, so it takes no input.`;
    return { kind: "refused", end: { state: JobState.FAILED, reason } };
  }
  if (journal.count(JobState.AWAITING_APPROVAL) >= MAX_OPEN_APPROVALS) {
    const reason = `It needs approval, and ${MAX_OPEN_APPROVALS} jobs are already waiting for that on this machine.`;
    return { kind: "refused", end: { state: JobState.DENIED, reason } };
  }
  journal.atomically(() => {
    if (!journal.hold(id)) return;
    const { needs, path, confined } = wanted;
    addApproval(journal, { jobId: id, scope: job.scope, needs, path, confined: confined ? 1 : 0 });
  });
  return { kind: "held" };
}

/**
 * Input to an approved command, such as a shell, inherits that command's needs, because it gets all of the command's
 * access.
 */
function withInherited(journal: Journal, { operation }: Job, own: Wanted): Wanted {
  if (operation.case !== "input") return own;
  const given = approvalsOf(journal, operation.value.jobId);
  return {
    needs: [...new Set([...own.needs, ...given.flatMap(({ needs }) => needs)])],
    confined: own.confined && given.every(({ confined }) => confined),
  };
}

/** The owner may since have removed the passkey, or stopped accepting answers through the brain. */
function stillCounts(journal: Journal, approval: Approval, policy: Policy): boolean {
  if (approval.answeredBy === "machine") return true;
  if (approval.answeredBy === "brain") return isRelayable(approval, policy);
  return trustedPasskeys(journal).some(({ code }) => signerOf(code) === approval.answeredBy);
}

function covers(approval: Approval, { needs, confined, path = "" }: Wanted): boolean {
  return (
    approval.answer === "once" &&
    approval.path === path &&
    (confined || !approval.confined) &&
    needs.every((need) => approval.needs.includes(need))
  );
}
