import { randomUUID } from "node:crypto";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "../../common/api/views.ts";
import { isLoopback } from "../../common/loopback.ts";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import { proxyAgentFor } from "../../common/proxy-agent.ts";
import { TIME_ZONE_HEADER } from "../../common/zoned-time.ts";

/** How long the brain may say nothing, beyond any wait that was asked for. */
const SILENCE_MS = 30_000;
/** How long a command that is waiting for work rides out a brain that is away. */
const PATIENCE_MS = 10 * 60_000;
const RETRY_MS = 500;
const RESENDS = 20;

export interface Endpoint {
  url: string;
  token: string | undefined;
  /** The token may cross a network in plain HTTP. */
  allowHttp: boolean;
  /** For the brain of this home, whose certificate doesn't name its loopback address: the only one to accept. */
  certificate?: string;
  /** It is the brain of this home, which no proxy stands before, whatever address it listens on. */
  isLocal?: boolean;
  /** Where the owner is. The brain goes by it unless a zone is set or chosen. */
  timeZone?: string;
}

/** The brain can't be reached, which may pass. */
export class Unreachable extends Problem {
  constructor(
    url: string,
    cause: unknown,
    /** The request may have arrived. */
    readonly uncertain = codeOf(cause) === "ECONNRESET" || codeOf(cause) === "EPIPE",
  ) {
    super(
      `Can't reach the brain at ${url}: ${messageOf(cause)}.`,
      /CERT|SIGNATURE/.test(codeOf(cause) ?? "")
        ? "Use the name that its certificate is for. If that is from a CA of your own, set NODE_EXTRA_CA_CERTS."
        : "Start one with `farhand up`, or name yours with `farhand login URL`.",
    );
  }
}

/** The brain itself has said why it can't serve now. */
class Unavailable extends Unreachable {
  constructor(url: string, cause: string) {
    super(url, cause, true);
    this.message = `The brain at ${url} is unavailable. ${cause}\nIt goes on by itself once that is over.`;
  }
}

/** The brain knows the token, but doesn't allow it this. */
export class Forbidden extends Problem {}

export function withQuery(path: string, query: Record<string, string | undefined>): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `${path}?${new URLSearchParams(given)}`;
}

export type Client = ReturnType<typeof connect>;

/** Built on node:http, because fetch gives up on an answer that is silent for five minutes, as a job's output may be. */
export function connect({ url, token, allowHttp, certificate, isLocal, timeZone }: Endpoint, silenceMs = SILENCE_MS) {
  const { protocol, hostname } = new URL(url);
  if (token && protocol === "http:" && !isLoopback(hostname) && !allowHttp) {
    throw new Problem(
      `The token wasn't sent to ${url}: over plain HTTP, anyone on the way could read it.`,
      "Use HTTPS or an SSH tunnel. On a network that you trust, set FARHAND_ALLOW_HTTP=true or log in with --allow-http.",
    );
  }
  const tls = certificate
    ? { ca: certificate, allowPartialTrustChain: true, checkServerIdentity: () => undefined }
    : {};
  const agent = !isLocal && proxyAgentFor(url);
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(timeZone && { [TIME_ZONE_HEADER]: timeZone }),
  };

  async function open(method: string, path: string, body?: object, key?: string): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const timeout = silenceMs + 1000 * Number(new URL(path, url).searchParams.get("wait"));
      const extra = key ? { "content-type": "application/json", "idempotency-key": key } : {};
      const send = protocol === "https:" ? httpsRequest : httpRequest;
      const request = send(url + path, { ...tls, method, timeout, agent, headers: { ...headers, ...extra } }, resolve);
      request.on("timeout", () => request.destroy(new Error("it doesn't answer")));
      request.on("error", (error) => reject(new Unreachable(url, error)));
      request.end(body && JSON.stringify(body));
    });
    if ((response.statusCode ?? 0) >= 300) throw await refusal(url, response);
    return response;
  }

  async function json<Answer>(...request: Parameters<typeof open>): Promise<Answer> {
    const body = await text(await open(...request)).catch((error) => Promise.reject(new Unreachable(url, error)));
    try {
      return JSON.parse(body);
    } catch {
      throw new Problem(`${url} didn't answer as a Farhand brain does.`, "Check the URL with `farhand config`.");
    }
  }

  return {
    url,
    headers,
    tls,
    agent,
    stream: (path: string) => open("GET", path),
    get: <Answer>(path: string) => json<Answer>("GET", path),
    delete: <Answer>(path: string) => json<Answer>("DELETE", path),

    /** If the brain dies with the request in hand, it is sent again under the same key, so it takes effect once. */
    async post<Answer>(path: string, body: object = {}): Promise<Answer> {
      const key = randomUUID();
      for (let resend = 0; ; resend++) {
        try {
          return await json<Answer>("POST", path, body, key);
        } catch (error) {
          if (!(error instanceof Unreachable) || (resend === 0 && !error.uncertain)) throw error;
          if (resend === RESENDS)
            throw new Problem(error.message, "The request may have been stored before the brain went away.");
          await sleep(RETRY_MS);
        }
      }
    },

    list: async <Item>(path: string) => (await json<Page<Item>>("GET", path)).items,
  };
}

export async function refusal(url: string, response: IncomingMessage): Promise<Problem> {
  const status = response.statusCode ?? 0;
  if (status === 502 || status === 504) {
    response.destroy();
    return new Unreachable(url, `a proxy answered ${status}`, true);
  }
  const said: unknown = await text(response)
    .then((body) => JSON.parse(body).error.message)
    .catch(() => undefined);
  if (status === 503)
    return typeof said === "string" ? new Unavailable(url, said) : new Unreachable(url, "it is unavailable", true);
  if (status === 401)
    return new Problem(
      `The brain at ${url} refused the token, or got none.`,
      `Set FARHAND_TOKEN, or run \`farhand login ${url}\`.`,
    );
  if (status === 403 && typeof said === "string") return new Forbidden(said);
  return new Problem(
    typeof said === "string" ? said : `${url} answered with status ${status}, and not as a Farhand brain does.`,
  );
}

/** Tries again while the brain is away. `attempt` calls `reached` whenever it gets through, which renews the patience. */
export async function patiently<T>(
  attempt: (reached: () => void) => Promise<T>,
  say: (line: string) => void,
): Promise<T> {
  let awaySince: number | undefined;
  for (;;) {
    try {
      return await attempt(() => {
        awaySince = undefined;
      });
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      if (awaySince === undefined) say("Lost the brain. Waiting for it to come back.");
      awaySince ??= performance.now();
      if (performance.now() - awaySince > PATIENCE_MS) throw error;
      await sleep(RETRY_MS);
    }
  }
}
