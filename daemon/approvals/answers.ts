/** Every way in which an approval is settled. Each is one compare-and-set, so the first answer is the only one. */
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { Answer_Decision, type Answer as RelayedAnswer } from "../../common/gen/farhand/v1/link_pb.ts";
import { ID_PATTERN } from "../../common/limits.ts";
import type { Decision } from "../../common/passkeys.ts";
import type { Audit } from "../audit/audit.ts";
import { auditRefusal } from "../audit/refusal.ts";
import type { Journal } from "../jobs/journal.ts";
import { matchesHost } from "../policy/host-rule.ts";
import type { PolicyInForce } from "../policy/live-policy.ts";
import type { Policy } from "../policy/policy.ts";
import {
  type Answer,
  type Answerer,
  type Approval,
  findApproval,
  IS_OPEN,
  openApprovals,
  selectApprovals,
} from "./records.ts";
import { checkSigned, isSignable } from "./signed-answers.ts";

export interface Books {
  journal: Journal;
  audit: Audit;
}

const REFUSALS: Partial<Record<Answer, string>> = {
  denied: "The owner refused it. Don't try to get the same thing another way.",
  expired: "It needed the owner's approval, and nobody answered in time.",
};

/** There is no entry for "always". It changes the policy, so no answer through the brain may give it, signed or not. */
const RELAYED: Partial<Record<Answer_Decision, [Answer, Decision]>> = {
  [Answer_Decision.APPROVE]: ["once", "approve"],
  [Answer_Decision.APPROVE_FOR_TASK]: ["task", "approve_for_task"],
  [Answer_Decision.DENY]: ["denied", "deny"],
};

/** Returns whether this was the answer that counted. */
export function settle(books: Books, approval: Approval, answer: Answer, by: Answerer): boolean {
  const { journal, audit } = books;
  const { id, jobId, scope, needs, host, port } = approval;
  const reason = REFUSALS[answer];
  const won = journal.atomically(() => {
    const mark = `update approvals set answer = ?, answered_by = ?, answered_at = ? where id = ? and ${IS_OPEN}`;
    if (journal.sql(mark).run(answer, by, Date.now(), id).changes === 0) return false;
    if (host !== null) return true;
    return reason ? journal.withdraw(jobId, { state: JobState.DENIED, reason }) : journal.release(jobId);
  });
  if (!won) return false;
  audit({ kind: "decision", job: jobId, scope, approval: id, needs, decision: answer, by });
  if (reason && host === null) auditRefusal(audit, journal.find(jobId));
  if (answer !== "task") return true;
  const same = (other: Approval) => other.scope === scope && other.host === host && other.port === port;
  for (const other of openApprovals(journal).filter(same)) settle(books, other, "once", by);
  return true;
}

/** Whether the policy accepts an unsigned answer that the brain relays from the owner. */
export function isRelayable({ confined, host }: Approval, policy: PolicyInForce): boolean {
  // While the policy is broken, a host can't be approved, because that would take effect at once. A job's approval is
  // checked again at its launch, under the corrected policy.
  if (policy.problem && host !== null) return false;
  return policy.approvals === "brain" && (confined === 1 || policy.brainApprovesUnconfined);
}

/** Returns why the answer was ignored. Undefined if it counted, or if another answer came first. */
export function receiveAnswer(books: Books, policy: Policy, relayed: RelayedAnswer): string | undefined {
  const approval = ID_PATTERN.test(relayed.approvalId) ? findApproval(books.journal, relayed.approvalId) : undefined;
  const [answer, decision] = RELAYED[relayed.decision] ?? [];
  if (!approval) return "there is no such approval";
  if (approval.jobId !== relayed.jobId) return "it names another job";
  const takesBrainsWord = isRelayable(approval, policy);
  const signature = !takesBrainsWord && isSignable(books.journal, approval, policy) ? relayed.signature : undefined;
  if (!takesBrainsWord && !signature) return "the policy takes an answer to it only at this machine";
  if (!answer || !decision || (answer === "task" && approval.host === null))
    return "its decision doesn't fit the approval";
  settleByPolicy(books, policy);
  if (!openApprovals(books.journal).some(({ id }) => id === approval.id)) return undefined;
  const checked = signature ? checkSigned(books.journal, approval, decision, signature) : { by: "brain" as const };
  if ("refusal" in checked) return checked.refusal;
  settle(books, approval, answer, checked.by);
  return undefined;
}

/** Refuses what has waited too long, and lets through the hosts that the owner has listed since they were asked for. */
export function settleByPolicy(books: Books, policy: Policy, now = Date.now()): void {
  const listed = [...policy.hosts, ...policy.publicHosts];
  for (const approval of openApprovals(books.journal)) {
    const { host, port, askedAt } = approval;
    if (host !== null && port !== null && listed.some((rule) => matchesHost(rule, host, port))) {
      settle(books, approval, "always", "machine");
    } else if (now >= askedAt + policy.approvalTimeoutSeconds * 1000) {
      settle(books, approval, "expired", "nobody");
    }
  }
}

/**
 * Revokes the host approvals of jobs and tasks for which `isVoid` is true. The owner is then asked about those hosts
 * again.
 */
export function forgetHostAnswers(journal: Journal, isVoid: (approval: Approval) => boolean): number {
  const given = selectApprovals(journal, "host is not null and answer in ('once', 'task', 'always')").filter(isVoid);
  for (const { id } of given) journal.sql("delete from approvals where id = ?").run(id);
  return given.length;
}
