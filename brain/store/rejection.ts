import { Problem } from "../../common/problem.ts";

export type RejectionCode =
  "invalid" | "unauthorized" | "forbidden" | "not_found" | "conflict" | "too_large" | "too_many";

/**
 * A request that the rows don't allow. The API answers it with a 4xx, and a tool with an error for the model.
 * Throw it before changing any row: a step goes on, and commits, after a rejected call.
 */
export class Rejection extends Problem {
  constructor(
    readonly code: RejectionCode,
    cause: string,
  ) {
    super(cause);
  }
}
