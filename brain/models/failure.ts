/** Decides whether a failed model call is worth repeating, and words it for the owner. */
import { z } from "zod";
import { codeOf, messageOf } from "../../common/problem.ts";
import { visibleLine } from "../../common/visible.ts";
import type { Endpoint } from "./dialect.ts";
import { type Fault, ModelFailure } from "./model.ts";

const MAX_QUOTE_LENGTH = 400;
const MAX_RETRY_AFTER_MS = 60 * 60 * 1000;
const MAX_CAUSE_DEPTH = 5;
/** Anything shorter is a stand-in for a server that needs no key, and would match inside ordinary words. */
const MIN_SECRET_LENGTH = 4;

const CHECK_URL = "Check FARHAND_MODEL_URL and FARHAND_MODEL_API.";
const PASSING = "This usually passes. If it doesn't, look at the provider's status page or the server's log.";
const NO_CREDIT =
  /insufficient[_ ](quota|balance|credits)|credit balance|billing_error|(spend|spending|usage) (limit|cap)/i;
const NO_MODEL =
  /model_not_found|\bmodel\b.{0,100}\b(not found|not exist)|(unknown|invalid|not a valid|no such) model|supported (API )?model names|^model: /i;
const TOO_LONG = /context[_ ](length|size|window|limit)|prompt is too long|input token count.*exceeds/i;
const REFUSED_THINKING = /thinking.{0,80}(signature|block)|signature.{0,80}thinking/i;

/** Anthropic's errors inside a stream have a type but no status. */
const STATUS_OF_TYPE = new Map([
  ["invalid_request_error", 400],
  ["authentication_error", 401],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
  ["rate_limit_error", 429],
]);

const errorSchema = z.object({ message: z.string(), type: z.unknown().optional(), code: z.unknown().optional() });
const reportSchema = z.union([
  z.object({ error: errorSchema }).transform(({ error }) => error),
  z.object({ error: z.string() }).transform(({ error }) => ({ message: error })),
  errorSchema,
]);
type Report = z.infer<typeof errorSchema>;

/** An HTTP answer that isn't a stream. */
export function refusal(endpoint: Endpoint, response: Response, body: string): ModelFailure {
  const report = reportSchema.safeParse(parseJson(body)).data;
  if (response.ok && report) return reportedFailure(endpoint, report);
  const said = report ?? { message: /^\s*</.test(body) ? "a web page" : body };
  const { fault, remedy } = diagnose(endpoint, response.status, said);
  const what = `answered HTTP ${response.status}${response.ok ? " with no stream" : ""}`;
  return new ModelFailure(word(endpoint, what, said.message, remedy), fault, retryAfter(response.headers));
}

/** An error that the provider sent after HTTP 200. */
export function reportedFailure(endpoint: Endpoint, error: unknown): ModelFailure {
  const report: Report = reportSchema.safeParse(error).data ?? { message: JSON.stringify(error) ?? "" };
  const code = Number(report.code);
  const status = code >= 400 && code < 600 ? code : (STATUS_OF_TYPE.get(String(report.type)) ?? 500);
  const { fault, remedy } = diagnose(endpoint, status, report);
  return new ModelFailure(word(endpoint, "reported an error", report.message, remedy), fault);
}

export function unreachable(endpoint: Endpoint, error: unknown): ModelFailure {
  const cause = causesOf(error).at(-1);
  if (/CERT|SSL|SIGNATURE/.test(codeOf(cause) ?? "")) {
    const remedy = "Check FARHAND_MODEL_URL. For a private certificate authority, set NODE_EXTRA_CA_CERTS.";
    return new ModelFailure(word(endpoint, "can't be reached over TLS", messageOf(cause), remedy), "setup");
  }
  const remedy = "Check the network, that the server is running, and FARHAND_MODEL_URL.";
  return new ModelFailure(word(endpoint, "can't be reached", messageOf(cause), remedy), "outage");
}

export function brokenReply(endpoint: Endpoint, what: string, detail = ""): ModelFailure {
  return new ModelFailure(word(endpoint, what, detail, PASSING), "broken");
}

/** Not transient, because each try at a runaway reply is paid for in full. */
export function oversizedReply(endpoint: Endpoint, limit: string): ModelFailure {
  const remedy = "Ask for less at once, or use another model.";
  return new ModelFailure(word(endpoint, `sent a reply of more than ${limit}`, "", remedy), "runaway");
}

/** Whatever a call threw. The SDK wraps errors, ours included, in its own. */
export function failureOf(endpoint: Endpoint, error: unknown): ModelFailure {
  const causes = causesOf(error);
  const known = causes.find((cause) => cause instanceof ModelFailure);
  if (known) return known;
  // This is how the SDK throws an error that opens an Anthropic stream.
  const thrown = z.object({ responseBody: z.string().min(1) }).safeParse(error).data;
  if (thrown) return reportedFailure(endpoint, parseJson(thrown.responseBody));
  return brokenReply(endpoint, "sent a cut or malformed reply", messageOf(causes.at(-1)));
}

function diagnose(endpoint: Endpoint, status: number, report: Report): { fault: Fault; remedy: string } {
  const setup = (remedy: string) => ({ fault: "setup", remedy }) as const;
  const said = [report.message, report.type, report.code].join(" ");
  if (status === 402 || NO_CREDIT.test(said)) {
    return setup("The account's balance or spending limit is used up. Add credit or raise the limit.");
  }
  if (status === 401) {
    return setup(`${endpoint.key ? "The key was refused" : "It needs a key"}. Set FARHAND_MODEL_KEY to a valid one.`);
  }
  if (status === 429) return { fault: "busy", remedy: "This is its rate limit. Wait, or run fewer tasks at once." };
  if (status < 500 && NO_MODEL.test(said)) {
    return setup(`Set FARHAND_ROUTER_MODEL and FARHAND_WORKER_MODEL to models it has, not "${endpoint.name}".`);
  }
  if (status === 413 || TOO_LONG.test(said)) {
    return { fault: "overflow", remedy: "The session is too long for this model. Use one with a larger context." };
  }
  if (status === 403) return setup(`Check that FARHAND_MODEL_KEY may use "${endpoint.name}" from this network.`);
  if (status === 408 || status === 409 || status >= 500) return { fault: "outage", remedy: PASSING };
  if (status < 400 || status === 404 || status === 405) return setup(`${CHECK_URL} Many servers' URLs end in /v1.`);
  if (REFUSED_THINKING.test(said)) return { fault: "history", remedy: "It refuses its own earlier reasoning." };
  return { fault: "request", remedy: `${CHECK_URL} The model "${endpoint.name}" must be able to call tools.` };
}

function word({ url, key }: Endpoint, what: string, detail: string, remedy: string): string {
  // Scrubbed before it is shortened, or the start of a key could survive.
  const scrubbed = key && key.length >= MIN_SECRET_LENGTH ? detail.replaceAll(key, "[key]") : detail;
  const quote = visibleLine(scrubbed.replace(/\s+/g, " ").trim().slice(0, MAX_QUOTE_LENGTH)).replace(/\.$/, "");
  return `The model at ${url.host} ${what}${quote && `: ${quote}`}.\n${remedy}`;
}

function retryAfter(headers: Headers): number | undefined {
  const value = headers.get("retry-after");
  if (!value) return undefined;
  const ms = Number.isNaN(Number(value)) ? Date.parse(value) - Date.now() : Number(value) * 1000;
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(Math.ceil(ms), 0), MAX_RETRY_AFTER_MS);
}

function causesOf(error: unknown, depth = 1): unknown[] {
  const deeper = error instanceof Error && error.cause instanceof Error && depth < MAX_CAUSE_DEPTH;
  return deeper ? [error, ...causesOf(error.cause, depth + 1)] : [error];
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
