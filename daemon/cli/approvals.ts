import { describeApproval, particularsOf, targetOf } from "../../common/approval-text.ts";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { ID_PATTERN } from "../../common/limits.ts";
import { needsInWords } from "../../common/needs.ts";
import { pickId } from "../../common/pick-id.ts";
import { Problem } from "../../common/problem.ts";
import { withCutSaid } from "../../common/summary.ts";
import { type Books, settle, settleByPolicy } from "../approvals/answers.ts";
import { type Answer, type Approval, findApproval, openApprovals } from "../approvals/records.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { HOW_TO_PAIR, readIdentity } from "../link/identity.ts";
import { formatHostRule } from "../policy/host-rule.ts";
import type { Policy } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { openBooks, policyInForce } from "./machine-state.ts";

const SEE_LIST = "`farhand-daemon approvals` lists those that are waiting.";

const SETTLED: Record<Answer, string> = {
  once: "was already approved",
  task: "was already approved for its task",
  always: "was already approved for good",
  denied: "was already denied",
  expired: "expired unanswered, so it was refused",
};

/** Expires old approvals first, so that they expire even while the daemon is down. */
function open(): { books: Books; policy: Policy } {
  const paths = statePaths();
  const { policy, problem } = policyInForce(paths);
  if (!policy) throw problem ?? new Problem("This machine isn't paired with a brain.", HOW_TO_PAIR);
  const books = openBooks(paths);
  settleByPolicy(books, policy);
  return { books, policy };
}

export function approvals({ json }: { json?: boolean }): void {
  const { books, policy } = open();
  const machine = readIdentity(statePaths().identity)?.name ?? "this machine";
  const items = openApprovals(books.journal).map((approval) => viewOf(approval, books, machine, policy));
  if (json) console.log(JSON.stringify({ items }));
  else console.log(items.map(describe).join("\n\n") || "Nothing is waiting for approval.");
}

/** Describes an approval from the machine's own record of the job, because that record is what would run. */
function viewOf(approval: Approval, { journal }: Books, machine: string, policy: Policy) {
  const { id, jobId, scope, needs, host, path, askedAt } = approval;
  const job = host === null ? journal.offerOf(jobId) : undefined;
  const target = job && journal.find(targetOf(job) ?? "")?.summary;
  const particulars = job ? particularsOf(job, path, target) : { command: withCutSaid(approval.summary) };
  return {
    ...{ id, job: jobId, machine, scope, kind: host === null ? "job" : "host", needs },
    ...particulars,
    exposedSecrets: (particulars.secrets ?? []).filter((name) => policy.secrets[name]?.exposed),
    askedAt: new Date(askedAt).toISOString(),
    expiresAt: new Date(askedAt + policy.approvalTimeoutSeconds * 1000).toISOString(),
  };
}

function describe(view: ReturnType<typeof viewOf>): string {
  const choices = view.kind === "host" ? " [--task | --always]" : "";
  return describeApproval(view, [`farhand-daemon approve ${view.id}${choices}`, `farhand-daemon deny ${view.id}`]);
}

export function approve(id: string | undefined, options: { task?: boolean; always?: boolean }): void {
  const { books } = open();
  const approval = approvalNamed(books, id);
  const answer = options.always ? "always" : options.task ? "task" : "once";
  const { host, port, jobId, needs } = approval;
  if (host === null || port === null) {
    if (answer !== "once") {
      throw new Problem(`--${answer} is for hosts. A job is approved exactly as it is, once.`, "Leave it out.");
    }
  } else if (answer === "once" && !approval.answer && books.journal.find(jobId)?.state !== JobState.RUNNING) {
    throw new Problem(
      `The job that asked for ${formatHostRule({ host, port })} has ended, so approving it once would do nothing.`,
      "Add --task to let its task's next try through, or --always.",
    );
  }
  const draft =
    answer === "always" && host !== null && port !== null
      ? draftPolicy(statePaths().policy, { addPublicHosts: [{ host, port }] })
      : undefined;
  if (!give(books, approval, answer)) return;
  draft?.save();
  if (draft) settleByPolicy(books, draft.policy);
  const who = { once: `Job ${jobId}`, task: `For a day, the jobs of ${approval.scope}`, always: "Every job" }[answer];
  console.log(`Approved. ${who} may ${needsInWords(needs)}.`);
  if (books.journal.isPaused) console.log("This machine is paused: no job starts until `farhand-daemon resume`.");
}

export function deny(id: string | undefined): void {
  const { books } = open();
  const approval = approvalNamed(books, id);
  if (give(books, approval, "denied"))
    console.log(`Denied. Job ${approval.jobId} may not ${needsInWords(approval.needs)}.`);
}

function approvalNamed({ journal }: Books, given: string | undefined): Approval {
  const fitting = openApprovals(journal)
    .filter(({ id }) => given !== "" && id.startsWith(given ?? ""))
    .map(({ id, needs, summary }) => ({ id, about: `to ${needsInWords(needs)}: ${summary}` }));
  const id = pickId("approval", given, fitting) ?? given;
  if (id === undefined) throw new Problem("Nothing is waiting for approval.");
  const approval = ID_PATTERN.test(id) ? findApproval(journal, id) : undefined;
  if (approval) return approval;
  throw new Problem(`This machine has no approval "${id}".`, SEE_LIST);
}

/** Returns whether this answer settled the approval. Repeating the earlier answer is not an error. */
function give(books: Books, approval: Approval, answer: Answer): boolean {
  if (settle(books, approval, answer, "machine")) return true;
  const earlier = findApproval(books.journal, approval.id)?.answer;
  const fate = `Approval ${approval.id} ${earlier ? SETTLED[earlier] : "is void, because its job was stopped"}.`;
  if (earlier !== answer) throw new Problem(fate, SEE_LIST);
  console.log(fate);
  return false;
}
