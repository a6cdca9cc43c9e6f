import type { Job } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";

const AUDIT_EVERY_MS = 60_000;

/**
 * Tracks what a person types into one running command. The journal forgets these jobs early, so this class refuses any
 * that is repeated or out of order. The state is only in memory, because the command doesn't outlive its keeper.
 */
export class Typing {
  /**
   * The newest creation time for each kind of job. Kinds are separate because a resize can overtake keys that wait for
   * approval.
   */
  readonly #newest = new Map<string | undefined, bigint>();
  readonly #auditedAt = new Map<string | undefined, number>();

  /** A brain gives each of a machine's jobs a later creation time than the one before. */
  take({ ticket, operation }: Job): void {
    const createdAt = ticket?.createdAt ?? 0n;
    if (createdAt <= (this.#newest.get(operation.case) ?? -1n))
      throw new Problem("The command has already taken this input, or input that was typed after it.");
    this.#newest.set(operation.case, createdAt);
  }

  /** True once a minute, so that the audit log shows the typing without an entry for every key. */
  isAuditDue({ operation }: Job): boolean {
    const now = performance.now();
    if (now - (this.#auditedAt.get(operation.case) ?? Number.NEGATIVE_INFINITY) < AUDIT_EVERY_MS) return false;
    this.#auditedAt.set(operation.case, now);
    return true;
  }
}
