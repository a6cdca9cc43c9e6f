import { log } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { OverBudget } from "../../models/budget.ts";
import { ModelFailure } from "../../models/model.ts";
import { DamagedLog } from "../../sessions/log.ts";
import { InvalidFields } from "../../store/checked.ts";
import { outageOf } from "../../store/outage.ts";
import { Rejection, type RejectionCode } from "../../store/rejection.ts";

export type Failure = { status: number; body: object };

const STATUSES: Record<RejectionCode, number> = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  too_many: 429,
};

const FOR_OUTSIDERS = "The agent can't serve that now. Try again later.";

/** The answer to a request that threw. An `outsider` isn't told the cause of a fault in the brain. */
export function failureOf(error: unknown, route: string, outsider?: string): Failure {
  if (error instanceof Rejection) {
    const fields = error instanceof InvalidFields && error.fields.length > 0 ? error.fields : undefined;
    return { status: STATUSES[error.code], body: { error: { code: error.code, message: error.message, fields } } };
  }
  if (error instanceof DamagedLog) return failureOf(new Rejection("conflict", error.message), route);
  const outage = outageOf(error);
  if (outage)
    return { status: 503, body: { error: { code: "unavailable", message: outsider ? FOR_OUTSIDERS : outage } } };
  log.error("Can't answer a request", { route, cause: messageOf(error) });
  const message = outsider ? FOR_OUTSIDERS : `The brain failed: ${messageOf(error)}`;
  return { status: 500, body: { error: { code: "internal", message } } };
}

/** Rethrows a model failure or an exceeded budget as a Rejection. For routes that call a model. */
export function asRejection(error: unknown): never {
  throw error instanceof ModelFailure || error instanceof OverBudget ? new Rejection("conflict", error.message) : error;
}
