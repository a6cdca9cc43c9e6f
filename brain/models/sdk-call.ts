/** One call to any AI SDK model. What differs between providers is in `provider-options.ts`. */
import type { LanguageModelV3, LanguageModelV3FinishReason } from "@ai-sdk/provider";
import type { Endpoint, Exchange } from "./dialect.ts";
import { cachePoints, toPrompt, toTools } from "./history.ts";
import type { Finish, ModelRequest } from "./model.ts";
import { cacheMark, providerOptions } from "./provider-options.ts";
import { blockReader, toAssistant } from "./sdk-blocks.ts";

/**
 * Anthropic's API has no default output limit. Every Claude from version 4 allows this many tokens, and Anthropic's SDK
 * lowers the limit for older ones.
 */
const CLAUDE_MAX_OUTPUT_TOKENS = 32_000;

/** The SDK counts these as a plain stop, though the model hasn't ended its turn. */
const UNFINISHED = ["pause_turn"];

export async function callModel(
  model: LanguageModelV3,
  endpoint: Endpoint,
  request: ModelRequest,
  abortSignal: AbortSignal,
): Promise<Exchange> {
  const isMessages = /anthropic/.test(model.provider);
  const isResponses = /responses/.test(model.provider);
  const prompt = toPrompt(request, endpoint.name, (message) => toAssistant(message, endpoint));
  for (const message of cachePoints(prompt)) message.providerOptions = cacheMark(endpoint.name);

  // These providers would turn tools off by dropping them, and the calls in the history with them.
  const canTurnToolsOff = !isMessages && !/bedrock/.test(model.provider);
  const { stream } = await model.doStream({
    prompt,
    // Responses is strict unless told otherwise, which makes the model fill in every optional argument.
    tools: toTools(request).map((tool) => (isResponses ? { ...tool, strict: false } : tool)),
    toolChoice: request.toolsOff && canTurnToolsOff ? { type: "none" } : undefined,
    maxOutputTokens:
      endpoint.maxOutputTokens ??
      (isMessages || /claude-[a-z]+-\d/.test(endpoint.name) ? CLAUDE_MAX_OUTPUT_TOKENS : undefined),
    providerOptions: providerOptions(endpoint.name, request),
    // Keep-alives show only as raw chunks.
    includeRawChunks: true,
    abortSignal,
  });
  return { stream, ...blockReader(endpoint), finishOf: (reason) => finishOf(reason, isResponses) };
}

function finishOf({ unified, raw }: LanguageModelV3FinishReason, isResponses: boolean): Finish | undefined {
  if (unified === "length") return "length";
  // Responses gives a reason only for a reply that is incomplete.
  if (raw !== undefined && (isResponses || UNFINISHED.includes(raw))) return undefined;
  // Some servers that imitate Gemini end a call this way.
  if (raw === "FUNCTION_CALL") return "complete";
  return unified === "stop" || unified === "tool-calls" ? "complete" : undefined;
}
