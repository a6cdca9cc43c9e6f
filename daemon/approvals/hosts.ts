/** Asking the owner about a host that the policy doesn't list. The answer comes through the journal. */
import { setTimeout as sleep } from "node:timers/promises";
import { MAX_OPEN_APPROVALS } from "../../common/limits.ts";
import type { Journal } from "../jobs/journal.ts";
import { formatHostRule, readHostRule } from "../policy/host-rule.ts";
import { addApproval, selectApprovals } from "./records.ts";

const HOLD_MS = 2 * 60 * 1000;
const POLL_MS = 200;
export const MAX_OPEN_HOSTS_OF_A_JOB = 8;
const MAX_HOSTS_OF_A_JOB = 64;
/**
 * An answer for a task expires, because the machine is never told that a scope has ended, and the owner's own jobs
 * share one scope for ever.
 */
const TASK_ANSWER_MS = 24 * 60 * 60 * 1000;

interface HostQuestion {
  jobId: string;
  scope: string;
  host: string;
  port: number;
}

interface Asking {
  /** Called when a new question is in the journal. */
  onChange?: () => void;
  signal?: AbortSignal;
  holdMs?: number;
}

type Outcome = "allowed" | "denied" | "unanswered";

/** A question outlasts this call and its job, so that a late answer for the task lets a retry through. */
export async function askHost(journal: Journal, asked: HostQuestion, asking: Asking = {}): Promise<Outcome> {
  const { onChange, signal, holdMs = HOLD_MS } = asking;
  const rule = readHostRule(formatHostRule(asked));
  // An "always" writes the name into the policy, where a wildcard would mean far more than one host.
  if (!rule || rule.host.startsWith("*")) return "denied";
  const question = { ...asked, host: rule.host };
  if (standing(journal, question) === "unasked") {
    if (!journal.atomically(() => raise(journal, question))) return "denied";
    onChange?.();
  }
  const deadline = performance.now() + holdMs;
  for (;;) {
    const outcome = standing(journal, question);
    // The question has been deleted, for example by a new pairing.
    if (outcome === "unasked") return "denied";
    if (outcome !== "unanswered" || signal?.aborted || performance.now() >= deadline) return outcome;
    await sleep(POLL_MS);
  }
}

function standing(journal: Journal, { jobId, scope, host, port }: HostQuestion): Outcome | "unasked" {
  const known = selectApprovals(
    journal,
    "host = ? and port = ? and (job_id = ? or (scope = ? and answer = 'task' and answered_at > ?))",
    ...[host, port, jobId, scope, Date.now() - TASK_ANSWER_MS],
  );
  if (known.length === 0) return "unasked";
  if (known.some(({ answer }) => answer === "once" || answer === "task" || answer === "always")) return "allowed";
  return known.some(({ answer }) => answer === null) ? "unanswered" : "denied";
}

function raise(journal: Journal, question: HostQuestion): boolean {
  const { open, ownOpen, own } = journal
    .sql(
      `select total(answer is null) as open, total(answer is null and job_id = ?) as ownOpen, total(job_id = ?) as own
       from approvals where host is not null`,
    )
    .get(question.jobId, question.jobId);
  if (open >= MAX_OPEN_APPROVALS || ownOpen >= MAX_OPEN_HOSTS_OF_A_JOB || own >= MAX_HOSTS_OF_A_JOB) return false;
  addApproval(journal, { ...question, needs: [`host:${formatHostRule(question)}`] });
  return true;
}
