import { APICallError, JSONParseError, LoadAPIKeyError, UnsupportedFunctionalityError } from "@ai-sdk/provider";
import { expect, test } from "vitest";
import { failureOf, refusal, reportedFailure } from "../../../brain/models/failure.ts";

const endpoint = { url: new URL("https://models.example/v1"), key: "sk-secret", name: "some-model" };
const says = (message, more = {}) => ({ error: { message, ...more } });
const wrapped = (inner) => says("Provider returned error", { metadata: { raw: JSON.stringify(inner) } });
const refused = (status, body) => refusal(endpoint, new Response("", { status }), JSON.stringify(body));
const thrown = (fields) => new APICallError({ message: "Failed", url: "", requestBodyValues: {}, ...fields });

const TOO_LARGE =
  "Request too large for some-model in organization o on tokens per min (TPM): Limit 30000, Requested 41000.";

const CASES = [
  [429, says("Request too large for some-model."), "overflow"],
  [400, says("Function tools are not supported here. To use function tools, use /v1/responses."), "setup"],
  [400, says("Input length 17012 exceeds the maximum allowed input length"), "overflow"],
  [400, wrapped(says("Input length 17012 exceeds the maximum allowed input length")), "overflow"],
  [502, wrapped([says("prompt is too long: 213000 tokens > 200000 maximum")]), "overflow"],
  [400, { message: "Input is too long for requested model." }, "overflow"],
  [422, { detail: [{ msg: "`inputs` tokens + `max_new_tokens` must be <= 8192" }] }, "overflow"],
  [400, says("Your request exceeded model token limit: 8192"), "overflow"],
  [400, says("Prompt 超长"), "overflow"],
  [429, says(TOO_LARGE, { code: "rate_limit_exceeded" }), "overflow"],
  [429, says("Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000, Requested 4000."), "busy"],
  [429, { message: "Too many tokens, please wait before trying again." }, "busy"],
  [429, [says("You exceeded your current quota, please check your plan and billing details.")], "busy"],
  [429, says("Quota exceeded for metric: free_tier_requests, limit: 0, model: some-model"), "setup"],
  [504, says("The request took too long"), "outage"],
  [400, [says("API key not valid. Please pass a valid API key.", { status: "INVALID_ARGUMENT" })], "setup"],
  [400, { message: "The provided model identifier is invalid." }, "setup"],
  [400, says("library/some-model does not support tools"), "setup"],
  [400, says("max_tokens is too large: 32000. This model supports at most 16384 completion tokens."), "setup"],
  [400, says("Failed to call a function: the file is too long", { code: "tool_use_failed" }), "broken"],
  [400, says("Function call is missing a thought_signature in functionCall parts."), "history"],
  [400, says("Item 'rs_1' of type 'reasoning' was provided without its required following item."), "history"],
  [400, wrapped(says("At most 1 image is supported.")), "request"],
];

test.each(CASES)("HTTP %i %j is a fault of the kind %s, whoever throws it", (status, body, fault) => {
  expect(refused(status, body).fault).toBe(fault);
  expect(failureOf(endpoint, thrown({ statusCode: status, responseBody: JSON.stringify(body) })).fault).toBe(fault);
});

test("the owner reads the error inside a wrapper, without the key", () => {
  expect(refused(400, wrapped(says("sk-secret is banned"))).message).toContain("returned error: [key] is banned.");
});

test("an overflow carries the limit that it names", () => {
  expect(refused(429, says(TOO_LARGE)).limit).toBe(30_000);
  expect(refused(400, says("request (9000 tokens) exceeds the available context size (4096 tokens)")).limit).toBe(4096);
  expect(refused(400, says("Input length 17012 exceeds the maximum allowed input length")).limit).toBeUndefined();
});

test("a wait is read from Gemini's body, and from a provider package's headers", () => {
  expect(refused(429, [says("Slow down", { details: [{ retryDelay: "41.5s" }] })]).retryAfterMs).toBe(41_500);
  expect(failureOf(endpoint, thrown({ statusCode: 429, responseHeaders: { "retry-after": "7" } })).retryAfterMs).toBe(
    7000,
  );
});

test.each([
  [{ type: "error", error: { code: "context_length_exceeded", message: "No room." } }, "overflow"],
  [{ type: "error", code: "rate_limit_exceeded", message: "Slow down." }, "busy"],
  [{ type: "response.failed", response: { error: { code: "insufficient_quota", message: "Pay." } } }, "setup"],
  [{ type: "response.failed", response: { error: { code: "server_error", message: "Oops." } } }, "outage"],
])("%j inside a stream is a fault of the kind %s", (event, fault) => {
  expect(reportedFailure(endpoint, event).fault).toBe(fault);
});

test.each([
  [new LoadAPIKeyError({ message: "The key is missing." }), "setup"],
  [new Error("Could not load the default credentials."), "setup"],
  [new UnsupportedFunctionalityError({ functionality: "images" }), "request"],
  [thrown({ cause: new Error("connect ECONNREFUSED") }), "outage"],
  [thrown({ statusCode: 200, cause: new Error("terminated") }), "broken"],
  [new JSONParseError({ text: '{"text": "your credentials', cause: new Error("cut") }), "broken"],
])("a provider package's %s is a fault of the kind %s", (error, fault) => {
  expect(failureOf(endpoint, error).fault).toBe(fault);
});
