import type { FieldFault } from "../../common/api/field-faults.ts";
import { Problem } from "../../common/problem.ts";
import type { WorkResult } from "./types.ts";

/** The `error` of the brain's answer, with the answer's status. */
export interface Refusal {
  status?: number | undefined;
  code?: string | undefined;
  message?: string | undefined;
  fields?: FieldFault[] | undefined;
}

/** Every failure of the client. Its message gives the cause and, on a second line, the remedy. */
export class FarhandError extends Problem {
  override name = "FarhandError";
  /** The HTTP status, if the brain refused the request. */
  readonly status: number | undefined;
  /** Such as `not_found`, `forbidden` or `conflict`. */
  readonly code: string | undefined;
  /** The brain's own words, if it gave any. */
  readonly said: string | undefined;
  /** What is wrong with each refused field. */
  readonly fields: FieldFault[];

  constructor(cause: string, remedy?: string, refusal: Refusal = {}) {
    super(cause, remedy);
    this.status = refusal.status;
    this.code = refusal.code;
    this.said = refusal.message;
    this.fields = refusal.fields ?? [];
  }
}

/** The brain can't be reached or can't serve requests. This may be temporary. */
export class Unreachable extends FarhandError {
  override name = "Unreachable";
  /** Whether the request may have arrived. */
  readonly uncertain: boolean;

  constructor(message: string, uncertain: boolean, said?: string) {
    super(message, undefined, { message: said });
    this.uncertain = uncertain;
  }
}

/** A POST timed out. It may have taken effect, so sending it again as a new request could do the work twice. */
export class Unanswered extends Unreachable {
  constructor(url: string) {
    const advice = "The request may have been stored. Look before you send it again.";
    super(`Can't reach the brain at ${url}: it doesn't answer.\n${advice}`, true);
  }
}

/** The work that `ask` started has not ended, and can't go on without the owner. It was not cancelled. */
export class NeedsOwner extends FarhandError {
  override name = "NeedsOwner";
  readonly result: WorkResult;

  constructor(result: WorkResult) {
    super(`The work has not ended, and waits for the owner (${result.waitsFor}).`, result.replies.at(-1));
    this.result = result;
  }
}
