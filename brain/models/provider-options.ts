/** What each provider must be asked for. A provider reads only the options under its own name, so all are always given. */
import { createHash } from "node:crypto";
import type { SharedV3ProviderOptions } from "@ai-sdk/provider";
import type { ModelRequest } from "./model.ts";

/** From version 5 Claude thinks by default. Older models refuse the options for it. */
const THINKING_CLAUDE = /claude-[a-z]+-([5-9]|[1-9]\d)\b/;
const THINKING_GEMINI = /gemini-(2\.5|[3-9]|[a-z-]+-latest)/;
/** Bedrock refuses a cache point for a model that has no cache. */
const CACHED_ON_BEDROCK = /claude-(3-7|3-5-haiku|[a-z]+-\d)|amazon\.nova/;

export function providerOptions(model: string, request: ModelRequest): SharedV3ProviderOptions {
  // Summaries show that a long thought is still under way.
  const gemini = THINKING_GEMINI.test(model) ? { thinkingConfig: { includeThoughts: true } } : {};
  // Thinking is bound to all that came before it. When an old image leaves the history, Claude then drops the
  // thinking that followed the image instead of refusing the request.
  const thinking = { type: "adaptive", display: "summarized", blockBinding: { prefixMismatchBehavior: "drop_block" } };
  return {
    // With nothing stored at the provider, reasoning comes encrypted and goes back with each request.
    openai: { store: false, promptCacheKey: cacheKey(request) },
    anthropic: THINKING_CLAUDE.test(model) ? { thinking } : {},
    bedrock: THINKING_CLAUDE.test(model) ? { reasoningConfig: { type: "adaptive", display: "summarized" } } : {},
    google: gemini,
  };
}

export function cacheMark(model: string): SharedV3ProviderOptions {
  return {
    anthropic: { cacheControl: { type: "ephemeral" } },
    ...(CACHED_ON_BEDROCK.test(model) && { bedrock: { cachePoint: { type: "default" } } }),
  };
}

/** The same for every request of one window, so that they all reach the server that has it cached. */
function cacheKey({ prompt, messages: [first] }: ModelRequest): string {
  const opening = first?.role === "user" ? first.text : "";
  return createHash("sha256").update(prompt).update(opening).digest("hex").slice(0, 32);
}
