/** Decides whether a failed model call is worth repeating, and words it for the owner. */
import { z } from "zod";
import { codeOf, messageOf } from "../../common/problem.ts";
import { visibleLine } from "../../common/visible.ts";
import { adviceOf } from "./advice.ts";
import type { Endpoint } from "./dialect.ts";
import { type ErrorBody, readErrorBody } from "./error-body.ts";
import { type Fault, ModelFailure } from "./model.ts";
import { Overflow, saysTooLong, statedLimit } from "./overflow.ts";

const MAX_QUOTE_LENGTH = 400;
const MAX_SEARCHED_LENGTH = 4000;
const MAX_RETRY_AFTER_MS = 60 * 60 * 1000;
const MAX_CAUSE_DEPTH = 5;
/**
 * A shorter key is a placeholder for a server that needs none. It isn't hidden, because it would match inside ordinary
 * words.
 */
const MIN_SECRET_LENGTH = 4;

const PASSING = "This usually passes. If it doesn't, look at the provider's status page or the server's log.";
const NO_CREDIT =
  /insufficient[_ ](quota|balance|credits)|credit balance|billing_(error|not_active|hard_limit)|(spend|spending|usage) (limit|cap)|credits are depleted/i;
/** Gemini's answer for a model that the account's plan doesn't include. */
const NO_QUOTA = /quota exceeded.{0,200}\blimit: 0\b/i;
/** Gemini and xAI refuse a key with HTTP 400, and Bedrock with 403. */
const BAD_KEY =
  /api[_ ]key[_ ](not valid|invalid|expired)|(incorrect|invalid)[_ ]api[_ ]key|security token.{0,40}(invalid|expired)/i;
const NO_MODEL =
  /model_not_found|DeploymentNotFound|\bmodels?\b.{0,100}\b(not found|not exist|decommissioned)|(unknown|invalid|not a valid|no such) model|model identifier is invalid|\bmodel (\S+ )?is not supported|supported (API )?model names|no endpoints found for|^model: /i;
const NO_TOOLS = /not support tools|support tool use|enable-auto-tool-choice|requires --jinja/i;
const WRONG_REGION = /location is not supported|unsupported_country/i;
/** One request is larger than the account's allowance for a minute, so no wait helps. */
const OVER_ALLOWANCE = /request too large.{0,200}tokens per (min|day)/i;
const NEEDS_RESPONSES = /\b(use|only supported in) \/?v1\/responses/i;
const OUTPUT_TOO_LARGE = /\bmax_?(output_?|completion_)?tokens\b.{0,40}(too large|less than|> \d|range|exceeds)/i;
/** The server couldn't parse the call that its model wrote. The next sample usually differs. */
const MALFORMED_CALL = /tool_use_failed|(error parsing|failed to parse) tool call|failed to parse input at pos/i;
const REFUSED_REASONING =
  /thinking.{0,80}(signature|block)|signature.{0,80}thinking|thought[_ ]signature|encrypted[_ ]content|type 'reasoning' was provided without|required 'reasoning' item/i;

/** Errors inside a stream have a type or a code, but no status. */
const STATUS_OF_LABEL = new Map([
  ["invalid_request_error", 400],
  ["invalid_prompt", 400],
  ["INVALID_ARGUMENT", 400],
  ["authentication_error", 401],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
  ["rate_limit_error", 429],
  ["rate_limit_exceeded", 429],
  ["RESOURCE_EXHAUSTED", 429],
]);

/** The AI SDK's APICallError. Each provider package may bring its own copy of that class, so it is known by its shape. */
const callErrorSchema = z.object({
  name: z.literal("AI_APICallError"),
  message: z.string(),
  statusCode: z.number().optional(),
  responseBody: z.string().optional(),
  responseHeaders: z.record(z.string(), z.string()).optional(),
});
/** What a provider package throws before it has sent anything. */
const PACKAGE_SETUP = /^(AI_(LoadAPIKey|LoadSetting|NoSuchModel)Error|CredentialsProviderError)|\bcredentials?\b/;
const PACKAGE_REFUSAL = /^AI_(UnsupportedFunctionality|InvalidPrompt|InvalidArgument)Error/;

/** The failure for an HTTP answer that isn't a stream. */
export function refusal(endpoint: Endpoint, response: Response, body: string): ModelFailure {
  if (response.ok && readErrorBody(body)) return reportedFailure(endpoint, body);
  return httpFailure(endpoint, response.status, body, response.headers.get("retry-after"));
}

function httpFailure(endpoint: Endpoint, status: number, body: string, retryAfter?: string | null): ModelFailure {
  const said = readErrorBody(body) ?? { message: /^\s*</.test(body) ? "a web page" : body, labels: [] };
  const what = `answered HTTP ${status}${status < 300 ? " with no stream" : ""}`;
  return classify(endpoint, what, status, { ...said, retryAfterMs: waitOf(retryAfter) ?? said.retryAfterMs });
}

/** The failure for an error that the provider sent after HTTP 200. */
export function reportedFailure(endpoint: Endpoint, error: unknown): ModelFailure {
  const message = typeof error === "string" ? error : (JSON.stringify(error) ?? "");
  const said = readErrorBody(error) ?? { message, labels: [] };
  return classify(endpoint, "reported an error", statusIn(said) ?? 500, said);
}

function statusIn({ labels }: ErrorBody): number | undefined {
  return labels.map((label) => (/^[45]\d\d$/.test(label) ? Number(label) : STATUS_OF_LABEL.get(label))).find(Boolean);
}

function classify(endpoint: Endpoint, what: string, status: number, said: ErrorBody): ModelFailure {
  const text = [said.message.slice(0, MAX_SEARCHED_LENGTH), ...said.labels].join(" ").replace(/\s+/g, " ");
  const { fault, remedy } = diagnose(endpoint, status, text);
  const message = word(endpoint, what, said.message, remedy);
  if (fault === "overflow") return new Overflow(message, statedLimit(text));
  const wait = said.retryAfterMs && Math.min(Math.max(Math.ceil(said.retryAfterMs), 0), MAX_RETRY_AFTER_MS);
  return new ModelFailure(message, fault, wait);
}

export function unreachable(endpoint: Endpoint, error: unknown): ModelFailure {
  const cause = causesOf(error).at(-1);
  if (/CERT|SSL|SIGNATURE/.test(codeOf(cause) ?? "")) {
    const remedy = `For a private certificate authority, set NODE_EXTRA_CA_CERTS. Or the URL is wrong. ${adviceOf(endpoint).url}`;
    return new ModelFailure(word(endpoint, "can't be reached over TLS", messageOf(cause), remedy), "setup");
  }
  const remedy = `Check the network, and that the server is running. Or the URL is wrong. ${adviceOf(endpoint).url}`;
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

/** Turns whatever a call threw into a ModelFailure. The SDK wraps errors, including ours, in its own. */
export function failureOf(endpoint: Endpoint, error: unknown): ModelFailure {
  const causes = causesOf(error);
  const known = causes.find((cause) => cause instanceof ModelFailure);
  if (known) return known;
  const call = causes.map((cause) => callErrorSchema.safeParse(cause).data).find(Boolean);
  if (call) {
    const { statusCode: status, responseBody: body, responseHeaders: headers, message } = call;
    if (status === undefined && !body) return unreachable(endpoint, error);
    // If a stream starts with an error, the SDK gives it a made-up status of 500 or 529, or none.
    const said = readErrorBody(body);
    if (said && (status === undefined || status === 500 || status === 529 || status < 300))
      return reportedFailure(endpoint, body);
    if (status && status >= 300) return httpFailure(endpoint, status, body || message, headers?.["retry-after"]);
  }
  const thrown = error instanceof Error && !call ? `${error.name} ${error.message}` : "";
  if (PACKAGE_REFUSAL.test(thrown)) {
    return new ModelFailure(
      word(endpoint, "can't take this request", messageOf(error), "Use another model."),
      "request",
    );
  }
  // The SDK's errors about a malformed reply quote that reply, which may hold any word.
  if (PACKAGE_SETUP.test(thrown.startsWith("AI_") ? (thrown.split(" ")[0] ?? "") : thrown)) {
    const remedy = "Give its provider package what it asks for, where the brain runs.";
    return new ModelFailure(word(endpoint, "isn't set up", messageOf(error), remedy), "setup");
  }
  return brokenReply(endpoint, "sent a cut or malformed reply", messageOf(causes.at(-1)));
}

function diagnose(endpoint: Endpoint, status: number, said: string): { fault: Fault; remedy: string } {
  const advice = adviceOf(endpoint);
  const setup = (remedy: string) => ({ fault: "setup", remedy }) as const;
  // These errors quote what the model wrote, so no other pattern may be tried on them.
  if (MALFORMED_CALL.test(said)) {
    return { fault: "broken", remedy: "The model wrote a malformed tool call. If that keeps happening, use another." };
  }
  if (status === 402 || NO_CREDIT.test(said)) {
    return setup("The account's balance or spending limit is used up. Add credit or raise the limit.");
  }
  if (status === 401 || BAD_KEY.test(said)) {
    return setup(`${endpoint.key ? "The key was refused" : "It needs a key"}. ${advice.key}`);
  }
  if (OVER_ALLOWANCE.test(said) || (status === 429 && /^request too large/i.test(said))) {
    const remedy = "One request is more than the account may send in a minute. Raise its rate limit at the provider.";
    return { fault: "overflow", remedy };
  }
  if (NO_QUOTA.test(said))
    return setup(`The account's plan has no quota for "${endpoint.name}". Upgrade it, or use another model.`);
  if (status === 429) return { fault: "busy", remedy: "This is its rate limit. Wait, or run fewer tasks at once." };
  if (NEEDS_RESPONSES.test(said))
    return setup(`"${endpoint.name}" needs the API named responses, at the same URL. ${advice.api}`);
  if (NO_TOOLS.test(said))
    return setup(`"${endpoint.name}" must be able to call tools. Turn that on in its server, or use another model.`);
  if (WRONG_REGION.test(said)) return setup("The provider doesn't serve the region where the brain runs.");
  if (status < 500 && NO_MODEL.test(said)) {
    return setup(`It has no model "${endpoint.name}". ${advice.name}`);
  }
  if (OUTPUT_TOO_LARGE.test(said) && !/context|input|prompt/i.test(said)) {
    return setup(`This model allows only shorter replies. ${advice.maxOutput}`);
  }
  // A gateway may pass an overflow on as a 5xx, but a timeout or a rate limit can be worded much like one.
  if (status === 413 || (saysTooLong(said) && !/timed? ?out|took too long|deadline|rate.limit/i.test(said))) {
    return { fault: "overflow", remedy: "The session is too long for this model. Use one with a larger context." };
  }
  if (status === 403) return setup(`The key may not use "${endpoint.name}" from this network. ${advice.key}`);
  if (status === 408 || status === 409 || status >= 500) return { fault: "outage", remedy: PASSING };
  if (status < 400 || status === 404 || status === 405)
    return setup(`The URL or the API is wrong. Many servers' URLs end in /v1. ${advice.url}`);
  if (REFUSED_REASONING.test(said)) return { fault: "history", remedy: "It refuses its own earlier reasoning." };
  return {
    fault: "request",
    remedy: `The model "${endpoint.name}" must be able to call tools, and the API must suit the server. ${advice.url}`,
  };
}

/** A server's error may quote the key, or the URL, whose query can hold one. */
function withoutKeys({ url, key = "" }: Endpoint, text: string): string {
  const inQuery = [...url.searchParams].flatMap(([name, value]) =>
    /^(api-version|alt)$/.test(name) ? [] : [value, encodeURIComponent(value)],
  );
  return [key, ...inQuery]
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    .reduce((rest, secret) => rest.replaceAll(secret, "[key]"), text);
}

function word(endpoint: Endpoint, what: string, detail: string, remedy: string): string {
  // Scrubbed before it is shortened, or the start of a key could survive.
  const scrubbed = withoutKeys(endpoint, detail);
  const quote = visibleLine(scrubbed.replace(/\s+/g, " ").trim().slice(0, MAX_QUOTE_LENGTH)).replace(/\.$/, "");
  return `The model at ${endpoint.url.host} ${what}${quote && `: ${quote}`}.\n${remedy}`;
}

/** Retry-After holds seconds or a date. */
function waitOf(header: string | null | undefined): number | undefined {
  if (!header) return undefined;
  const ms = Number.isNaN(Number(header)) ? Date.parse(header) - Date.now() : Number(header) * 1000;
  return Number.isNaN(ms) ? undefined : ms;
}

function causesOf(error: unknown, depth = 1): unknown[] {
  const deeper = error instanceof Error && error.cause instanceof Error && depth < MAX_CAUSE_DEPTH;
  return deeper ? [error, ...causesOf(error.cause, depth + 1)] : [error];
}
