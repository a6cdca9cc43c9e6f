/** Requests to another agent. They go only to the origin that the owner configured, and follow no redirect. */
import { z } from "zod";
import { childController } from "../../../common/abort.ts";
import { boundedFetch } from "../mcp/bounded-fetch.ts";
import type { RemoteAgent } from "./agents.ts";
import {
  ERROR_CODES,
  Id,
  isKnownVersion,
  MAX_BODY_BYTES,
  MESSAGE_ONCE,
  optional,
  Part,
  parseBody,
  VERSION,
  VERSION_HEADER,
} from "./protocol.ts";

const MAX_CARD_BYTES = 2 ** 20;
/** An agent that answers with a message, and no task, holds the request until it has the answer. */
const TIMEOUT_MS = { send: 290_000, other: 60_000 };
const MAX_ITEMS = 10_000;

/** Asking again would be no use. With `isUncertain`, the agent may have acted on the request. Other errors may pass. */
export class Refused extends Error {
  constructor(
    cause: string,
    readonly isUncertain = false,
  ) {
    super(cause);
  }
}

/** The agent has not acted on the request, and may take it later. */
export class NotTaken extends Error {}

const list = <Item extends z.ZodType>(item: Item) =>
  optional(z.array(z.unknown()).max(MAX_ITEMS).pipe(z.array(item))).transform((items) => items ?? []);

const Card = z.object({
  supportedInterfaces: list(
    z.object({
      url: z.string(),
      protocolBinding: optional(z.string()),
      protocolVersion: optional(z.string()),
      tenant: optional(Id),
    }),
  ),
  capabilities: optional(z.object({ extensions: list(z.object({ uri: optional(z.string()) })) })),
});

const Message = z.object({ messageId: optional(z.string()), contextId: optional(Id), parts: list(Part) });
export type TheirMessage = z.infer<typeof Message>;

export const TheirTask = z.object({
  id: Id,
  contextId: optional(Id),
  status: z.object({ state: optional(z.string().max(100)), message: optional(Message) }),
  artifacts: list(z.object({ parts: list(Part) })),
  history: list(Message.extend({ role: optional(z.string()) })),
});
export type TheirTask = z.infer<typeof TheirTask>;

export const Sent = z.union([z.object({ task: TheirTask }), z.object({ message: Message })]);
export const Listed = z.object({ tasks: list(TheirTask) });

const Reply = z.object({
  result: z.unknown().optional(),
  error: optional(z.object({ code: z.number(), message: z.string().default("") })),
});

export interface Client {
  /** Its card promises that a repeated message is taken once. */
  takesMessagesOnce: boolean;
  call<Result>(method: string, params: object, result: z.ZodType<Result>, stop: AbortSignal): Promise<Result>;
}

/** Reads the agent's card. `url` is the card's own address, or the one that the usual path follows. */
export async function connect(agent: RemoteAgent, stop: AbortSignal): Promise<Client> {
  const cardUrl = new URL(agent.url);
  if (!cardUrl.pathname.endsWith(".json"))
    cardUrl.pathname = `${cardUrl.pathname.replace(/\/+$/, "")}/.well-known/agent-card.json`;
  const { status, body } = await exchange(agent, cardUrl, stop, { bytes: MAX_CARD_BYTES, ms: TIMEOUT_MS.other });
  requireOk(status, "the request for its card");
  const { data: card } = Card.safeParse(body);
  const offered = card?.supportedInterfaces.filter(
    ({ url, protocolBinding, protocolVersion = "" }) =>
      protocolBinding === "JSONRPC" && isKnownVersion(protocolVersion) && URL.canParse(url, cardUrl.href),
  );
  if (!offered?.length) throw new Refused(`its card doesn't offer A2A ${VERSION} over JSON-RPC`);
  const chosen = offered.find(({ url }) => new URL(url, cardUrl).origin === cardUrl.origin);
  if (!chosen) {
    const { origin } = new URL(offered[0]?.url ?? "", cardUrl);
    throw new Refused(`its card points to ${origin.slice(0, 200)}, and farhand.toml allows only ${cardUrl.origin}`);
  }
  return {
    takesMessagesOnce: card?.capabilities?.extensions.some(({ uri }) => uri === MESSAGE_ONCE) ?? false,
    async call(method, params, result, stop) {
      const request = { jsonrpc: "2.0", id: 1, method, params: { tenant: chosen.tenant, ...params } };
      const most = { bytes: MAX_BODY_BYTES, ms: method === "SendMessage" ? TIMEOUT_MS.send : TIMEOUT_MS.other };
      return resultOf(await exchange(agent, new URL(chosen.url, cardUrl), stop, most, request), method, result);
    },
  };
}

function resultOf<Result>(
  { status, body }: { status: number; body: unknown },
  method: string,
  shape: z.ZodType<Result>,
) {
  const { result, error } = Reply.safeParse(body).data ?? {};
  if (error && status !== 429) {
    const cause = `it answered ${method} with error ${error.code}: ${error.message.slice(0, 500).replace(/\.$/, "")}`;
    throw error.code === ERROR_CODES.INTERNAL ? new Error(cause) : new Refused(cause);
  }
  requireOk(status, method);
  const parsed = shape.safeParse(result);
  if (!parsed.success) throw new Refused(`its answer to ${method} is not A2A ${VERSION}`, true);
  return parsed.data;
}

function requireOk(status: number, what: string): void {
  if (status < 300) return;
  const cause = `it answered ${what} with HTTP ${status}`;
  if (status === 429 || status === 408) throw new NotTaken(cause);
  if (status >= 500) throw new Error(cause);
  throw new Refused(status < 400 ? `${cause}, and no redirect is followed` : cause);
}

/** `body` is undefined if the answer isn't JSON. */
async function exchange(
  { token }: RemoteAgent,
  url: URL,
  stop: AbortSignal,
  most: { bytes: number; ms: number },
  request?: object,
): Promise<{ status: number; body: unknown }> {
  const halt = childController(stop);
  const timer = setTimeout(() => halt.abort(new Error(`it gave no answer in ${most.ms / 1000} s`)), most.ms);
  const headers = {
    [VERSION_HEADER]: VERSION,
    accept: "application/json",
    ...(request && { "content-type": "application/json" }),
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const init = { method: request ? "POST" : "GET", headers, body: JSON.stringify(request), signal: halt.signal };
  let excess: Error | undefined;
  try {
    const response = await boundedFetch(url, init, most.bytes, (error) => (excess = error));
    const text = await response.text();
    // An agent that echoes the token must not get it into a log or a model's request.
    return { status: response.status, body: parseBody(token ? text.replaceAll(token, "[token]") : text) };
  } catch (error) {
    throw excess ? new Refused(excess.message, true) : error;
  } finally {
    clearTimeout(timer);
    halt.abort();
  }
}
