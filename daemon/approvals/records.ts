/** Approvals as the journal holds them. One is for a job that hasn't started, or for a host that a running job asks for. */
import { randomBytes } from "node:crypto";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Journal } from "../jobs/journal.ts";

/** "task" and "always" are for hosts alone. */
export type Answer = "once" | "task" | "always" | "denied" | "expired";
export type Answerer = "machine" | "brain" | "nobody" | `passkey ${string}`;

export interface Approval {
  id: string;
  jobId: string;
  scope: string;
  /** The job's command or path, shortened. */
  summary: string;
  /**
   * Any of "unconfined", "no-undo", "workspaces", "macos-trust", "profile:NAME" and "secret:NAME". For a host, only
   * "host:HOST:PORT".
   */
  needs: string[];
  host: string | null;
  port: number | null;
  /** The folder or file that the policy check led to. */
  path: string;
  confined: 0 | 1;
  askedAt: number;
  answer: Answer | null;
  answeredBy: Answerer | null;
  /** Random, and part of what a passkey signs. */
  nonce: string;
  /** Why the last signed answer didn't count. */
  refusal: string;
}

type Question = Pick<Approval, "jobId" | "scope" | "needs"> &
  Partial<Pick<Approval, "host" | "port" | "path" | "confined">>;

/**
 * A job's approval is open only while the job's own record awaits it, so cancelling the job closes it with no further
 * write.
 */
export const IS_OPEN = `answer is null and
  (host is not null or job_id in (select id from jobs where state = ${JobState.AWAITING_APPROVAL}))`;

/** Oldest first. */
export function selectApprovals(journal: Journal, where: string, ...values: (string | number)[]): Approval[] {
  return journal
    .sql(
      `select id, job_id as jobId, scope, summary, needs, host, port, path, confined, asked_at as askedAt, answer,
         answered_by as answeredBy, nonce, refusal from approvals where ${where} order by rowid`,
    )
    .all(...values)
    .map((row) => ({ ...row, needs: JSON.parse(row.needs) }));
}

export const openApprovals = (journal: Journal) => selectApprovals(journal, IS_OPEN);

export function findApproval(journal: Journal, id: string): Approval | undefined {
  return selectApprovals(journal, "id = ?", id)[0];
}

export const newNonce = () => randomBytes(16).toString("hex");

/** The id is the machine's own and can't be guessed, so no answer can be sent ahead of its question. */
export function addApproval(journal: Journal, question: Question): void {
  const { jobId, scope, needs, host = null, port = null, path = "", confined = 1 } = question;
  const summary = journal.find(jobId)?.summary ?? "";
  journal
    .sql(
      `insert into approvals (id, job_id, scope, summary, needs, host, port, path, confined, asked_at, nonce)
       values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
    )
    .run(
      randomBytes(6).toString("hex"),
      jobId,
      scope,
      summary,
      JSON.stringify(needs),
      host,
      port,
      path,
      confined,
      Date.now(),
      newNonce(),
    );
}
