import { Octokit } from "@octokit/rest";
import { z } from "zod";
import { messageOf } from "../../../common/problem.ts";
import { RELEASE } from "../../../common/versions.ts";
import { Refusal } from "../../threads/delivery.ts";
import { TIMEOUT_MS } from "../connector.ts";

const USUAL_REST_MS = 60_000;

const Failure = z.object({
  status: z.number(),
  response: z.object({ headers: z.record(z.string(), z.unknown()) }).optional(),
});

export const statusOf = (error: unknown) => Failure.safeParse(error).data?.status;

export function createClient(baseUrl: string, auth: string): Octokit {
  const quiet = () => {};
  return new Octokit({
    ...{ baseUrl, auth, userAgent: `farhand/${RELEASE}` },
    log: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    request: {
      fetch: (url: string, init: RequestInit) => fetch(url, { ...init, signal: AbortSignal.timeout(TIMEOUT_MS) }),
    },
  });
}

/** Says whether, and when, to ask again. A bad token may be replaced, so that is no refusal. */
export function rethrow(error: unknown): never {
  const { status = 0, response } = Failure.safeParse(error).data ?? {};
  if (!response) throw error;
  const { headers } = response;
  const cause = `GitHub answered ${status}: ${messageOf(error).slice(0, 300)}`;
  if (headers["retry-after"]) throw new Refusal(cause, Number(headers["retry-after"]) * 1000 || USUAL_REST_MS);
  if (![403, 404, 410, 422, 429].includes(status)) throw new Error(cause);
  if (headers["x-ratelimit-remaining"] === "0")
    throw new Refusal(cause, Math.max(1000, Number(headers["x-ratelimit-reset"]) * 1000 - Date.now() || USUAL_REST_MS));
  throw new Refusal(cause, status === 429 || /rate limit/i.test(cause) ? USUAL_REST_MS : undefined);
}
