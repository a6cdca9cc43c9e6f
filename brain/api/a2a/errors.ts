import { ERROR_CODES } from "../../calls/a2a/protocol.ts";
import { Rejection } from "../../store/rejection.ts";
import { failureOf } from "../http/failure.ts";

type Reason = keyof typeof ERROR_CODES;

/** A refusal for which JSON-RPC or A2A has a code. */
export class RpcError extends Rejection {
  constructor(
    readonly reason: Reason,
    cause: string,
  ) {
    super("invalid", cause);
  }
}

const REASONS: Record<number, Reason> = {
  400: "INVALID_PARAMS",
  404: "INVALID_PARAMS",
  409: "INVALID_PARAMS",
  413: "INVALID_REQUEST",
  500: "INTERNAL",
  503: "INTERNAL",
};
/** Clients and proxies act on these. Any other error travels with 200, as is usual for JSON-RPC. */
const KEPT_STATUSES = [401, 403, 413, 429, 500, 503];

export function rpcFailureOf(thrown: unknown, outsider: string | undefined) {
  const { status, body } = failureOf(thrown, "POST /a2a", outsider);
  const { message } = (body as { error: { message: string } }).error;
  const reason = thrown instanceof RpcError ? thrown.reason : (REASONS[status] ?? "REFUSED");
  const code = ERROR_CODES[reason];
  const isA2as = code < ERROR_CODES.REFUSED && code > -32100;
  const info = { "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason, domain: "a2a-protocol.org" };
  return {
    status: KEPT_STATUSES.includes(status) ? status : 200,
    error: { code, message, data: isA2as ? [info] : undefined },
  };
}
