/**
 * OpenAI's wire format, which DeepSeek and OpenRouter speak too. The SDK's own DeepSeek provider goes by the model's name to decide
 * whether reasoning is sent back, which fails for an alias or a proxy.
 */
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { LanguageModelV3 } from "@ai-sdk/provider";
import { chatReader, reasoningField, toAssistant } from "./chat-blocks.ts";
import { mendedEnding } from "./chat-ending.ts";
import { baseOf, type Dialect, type Endpoint, type Transport } from "./dialect.ts";
import { toPrompt, toTools } from "./history.ts";
import type { Block, Finish } from "./model.ts";
import { isOpenRouter, markForCache } from "./openrouter.ts";

const FINISHES = new Map<string, Finish>([
  ["stop", "complete"],
  ["tool_calls", "complete"],
  ["function_call", "complete"],
  // What some compatible servers say for "stop".
  ["eos", "complete"],
  ["eos_token", "complete"],
  ["length", "length"],
  ["content_filter", "filtered"],
]);

/** Models are cached, because creating one builds its schemas, which takes longer than the rest of a call. */
const models = new WeakMap<Endpoint, LanguageModelV3>();

function modelAt(endpoint: Endpoint, fetch: Transport["fetch"]): LanguageModelV3 {
  const { url, key, name } = endpoint;
  // OpenAI's newer models refuse the field that every other server knows.
  const limitField = url.hostname.endsWith(".openai.azure.com") ? "max_completion_tokens" : "max_tokens";
  return createOpenAICompatible({
    name: "chat",
    baseURL: baseOf(url),
    apiKey: key,
    includeUsage: true,
    fetch,
    transformRequestBody({ max_tokens, ...body }) {
      if (isOpenRouter(endpoint)) markForCache(name, body.messages);
      return { ...body, [limitField]: max_tokens };
    },
  })(name);
}

export const chatCompletions: Dialect = async (endpoint, request, { fetch, abortSignal }) => {
  const { maxOutputTokens } = endpoint;
  const model = models.get(endpoint) ?? modelAt(endpoint, fetch);
  models.set(endpoint, model);

  const field = reasoningField(endpoint, request);
  const { stream } = await model.doStream({
    prompt: toPrompt(request, endpoint.name, (message) => toAssistant(message, endpoint, field)),
    tools: toTools(request),
    toolChoice: request.toolsOff && { type: "none" },
    maxOutputTokens,
    includeRawChunks: true,
    abortSignal,
  });
  const blocks: Block[] = [];
  return {
    stream: mendedEnding(stream, maxOutputTokens),
    blocks,
    take: chatReader(blocks, endpoint),
    finishOf: ({ raw = "" }) => FINISHES.get(raw),
  };
};
