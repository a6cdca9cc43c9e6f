/** An Octokit client for one account. It sends no requests while that account is over a rate limit. */
import { Octokit } from "@octokit/rest";
import { z } from "zod";
import { messageOf } from "../../../common/problem.ts";
import { RELEASE } from "../../../common/versions.ts";
import { Refusal } from "../../threads/delivery.ts";
import { TIMEOUT_MS } from "../connector.ts";

const FIRST_REST_MS = 60_000;
const LONGEST_REST_MS = 60 * 60_000;

const Failure = z.object({
  status: z.number(),
  response: z.object({ headers: z.record(z.string(), z.unknown()) }).optional(),
});

export const statusOf = (error: unknown) => Failure.safeParse(error).data?.status;

export interface Credential {
  token(): Promise<string> | string;
  /** Called when GitHub has refused this token. Returns true if the next token will be a different one. */
  discard?(token: string): boolean;
}

export function createClient(baseUrl: string, credential: Credential): Octokit {
  const quiet = () => {};
  const octokit = new Octokit({
    ...{ baseUrl, userAgent: `farhand/${RELEASE}` },
    log: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    request: {
      fetch: (url: string, init: RequestInit) => fetch(url, { ...init, signal: AbortSignal.timeout(TIMEOUT_MS) }),
    },
  });
  octokit.hook.wrap("request", async (request, options) => {
    // `options` is changed in place, because Octokit's inner hooks are bound to that object.
    const send = (token: string) =>
      request(Object.assign(options, { headers: { ...options.headers, authorization: `Bearer ${token}` } }));
    const token = await credential.token();
    try {
      return await send(token);
    } catch (error) {
      if (statusOf(error) === 401 && credential.discard?.(token)) return send(await credential.token());
      throw error;
    }
  });
  obeyLimits(octokit);
  return octokit;
}

/** GitHub may ban a client that ignores a rate limit, so a limit that a poll hits holds back posts too. */
function obeyLimits(octokit: Octokit): void {
  let rest = { until: 0, cause: "" };
  /** The wait for a limit that names no time, by HTTP method. It doubles while that method keeps hitting the limit. */
  const guessedMs = new Map<string, number>();
  octokit.hook.wrap("request", async (request, options) => {
    if (rest.until > Date.now()) throw new Refusal(rest.cause, rest.until - Date.now());
    const guess = guessedMs.get(options.method) ?? FIRST_REST_MS;
    guessedMs.delete(options.method);
    try {
      return await request(options);
    } catch (error) {
      const restMs = Math.min(restAskedBy(error, guess), LONGEST_REST_MS);
      if (!restMs) throw error;
      guessedMs.set(options.method, guess * 2);
      rest = { until: Date.now() + restMs, cause: causeOf(error) };
      throw new Refusal(rest.cause, restMs);
    }
  });
}

/** How long GitHub asks the client to wait. Zero if the failure is not a rate limit. */
function restAskedBy(error: unknown, guessMs: number): number {
  const { status = 0, response } = Failure.safeParse(error).data ?? {};
  if (!response || status < 400) return 0;
  const {
    "retry-after": seconds,
    "x-ratelimit-remaining": remaining,
    "x-ratelimit-reset": reset,
    date,
  } = response.headers;
  if (seconds) return Number(seconds) * 1000 || guessMs;
  // Measured by GitHub's clock, because the local one may be wrong.
  if (remaining === "0" && [403, 429].includes(status))
    return Math.max(1000, Number(reset) * 1000 - (Date.parse(String(date)) || Date.now()) || guessMs);
  // Too many comments can also come as a 422.
  return status === 429 || /rate limit|abuse detection|submitted too quickly/i.test(messageOf(error)) ? guessMs : 0;
}

const causeOf = (error: unknown) => `GitHub answered ${statusOf(error)}: ${messageOf(error).slice(0, 300)}`;

/** Rethrows a failure as a Refusal if retrying is pointless. A bad token isn't one, because it may be replaced. */
export function rethrow(error: unknown): never {
  const { status = 0, response } = Failure.safeParse(error).data ?? {};
  if (!response) throw error;
  throw [403, 404, 410, 422].includes(status) ? new Refusal(causeOf(error)) : new Error(causeOf(error));
}
