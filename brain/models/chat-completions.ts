/**
 * OpenAI's wire format, which DeepSeek speaks too. The SDK's own DeepSeek provider goes by the model's name to decide
 * whether reasoning is sent back, which fails for an alias or a proxy.
 */
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { LanguageModelV3, LanguageModelV3StreamPart } from "@ai-sdk/provider";
import { z } from "zod";
import { callJoiner, fragmentSchema } from "./call-fragments.ts";
import type { Dialect, Endpoint, Transport } from "./dialect.ts";
import {
  type AssistantMessage,
  type SdkAssistantMessage,
  toCallPart,
  toPrompt,
  toTools,
  wellFormed,
} from "./history.ts";
import type { Block, Finish, ModelRequest } from "./model.ts";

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

const CHAT_APIS = ["openai", "deepseek", "openrouter"];

const REASONING_FIELDS = ["reasoning_content", "reasoning"] as const;
type ReasoningField = (typeof REASONING_FIELDS)[number];

/** Who sent a reasoning block, and under which name. */
const originSchema = z.object({ field: z.enum(REASONING_FIELDS), host: z.string(), model: z.string() });

const deltaSchema = z.object({
  reasoning_content: z.string().nullish(),
  reasoning: z.string().nullish(),
  tool_calls: z.array(fragmentSchema).nullish(),
});
const chunkSchema = z.object({ choices: z.array(z.object({ delta: deltaSchema.nullish() })) });

/** Making one builds its schemas, which takes longer than the rest of a call. */
const models = new WeakMap<Endpoint, LanguageModelV3>();

function modelAt({ url, key, name }: Endpoint, fetch: Transport["fetch"]): LanguageModelV3 {
  return createOpenAICompatible({
    name: "chat",
    baseURL: url.origin + url.pathname.replace(/\/+$/, ""),
    apiKey: key,
    includeUsage: true,
    fetch,
    // OpenAI's newer models refuse the field that every other server knows.
    transformRequestBody: ({ max_tokens, ...body }) => ({
      ...body,
      [/(^|\.)openai\.(azure\.)?com$/.test(url.hostname) ? "max_completion_tokens" : "max_tokens"]: max_tokens,
    }),
  })(name);
}

export const chatCompletions: Dialect = async (endpoint, request, { fetch, abortSignal }) => {
  const { maxOutputTokens } = endpoint;
  const model = models.get(endpoint) ?? modelAt(endpoint, fetch);
  models.set(endpoint, model);

  const field = reasoningField(endpoint, request);
  const { stream } = await model.doStream({
    prompt: toPrompt(request, (message) => toAssistant(message, endpoint, field)),
    tools: toTools(request),
    toolChoice: request.toolsOff && { type: "none" },
    maxOutputTokens,
    includeRawChunks: true,
    abortSignal,
  });
  const blocks: Block[] = [];
  return { stream, blocks, finishOf: ({ raw = "" }) => FINISHES.get(raw), take: reader(blocks, endpoint) };
};

/** A server that reasons may refuse a message without the field, and one that doesn't may refuse a message with it. */
function reasoningField({ api, url, name }: Endpoint, { messages }: ModelRequest): ReasoningField | undefined {
  if (api === "deepseek") return "reasoning_content";
  return messages
    .flatMap((message) => (message.role === "assistant" ? message.blocks : []))
    .map((block) => (block.type === "reasoning" ? originSchema.safeParse(block.provider).data : undefined))
    .findLast((origin) => origin?.host === url.host || origin?.model === name)?.field;
}

function toAssistant(
  { api, blocks }: AssistantMessage,
  endpoint: Endpoint,
  field: ReasoningField | undefined,
): SdkAssistantMessage {
  const textOf = (type: "text" | "reasoning") =>
    wellFormed(blocks.map((block) => (block.type === type ? block.text : "")).join(""));
  const content = blocks
    .filter((block) => block.type === "call")
    .map((call) => {
      const extra_content = api === endpoint.api ? call.provider : undefined;
      return { ...toCallPart(call), providerOptions: { openaiCompatible: { extra_content } } };
    });
  // Set as raw fields, because the SDK would turn empty text into null and leave out empty reasoning.
  const fields = {
    content: textOf("text"),
    ...(field && { [field]: CHAT_APIS.includes(api) ? textOf("reasoning") : "" }),
  };
  return { role: "assistant", content, providerOptions: { openaiCompatible: fields } };
}

function reader(blocks: Block[], { url, name }: Endpoint): (part: LanguageModelV3StreamPart) => number {
  const join = callJoiner(blocks);
  // A message has one text and one reasoning, however their pieces interleave.
  const text: Block = { type: "text", text: "" };
  const reasoning: Block = { type: "reasoning", text: "" };

  return (part) => {
    if (part.type === "text-delta" || part.type === "reasoning-delta") {
      const block = part.type === "text-delta" ? text : reasoning;
      if (!blocks.includes(block)) blocks.push(block);
      block.text += part.delta;
      return part.delta.length;
    }
    const delta = part.type === "raw" && chunkSchema.safeParse(part.rawValue).data?.choices[0]?.delta;
    if (!delta) return 0;
    // Even empty reasoning is kept: it shows that this server wants the field back.
    const field = REASONING_FIELDS.find((field) => typeof delta[field] === "string");
    if (field && !reasoning.text) {
      reasoning.provider = { field, host: url.host, model: name };
      if (!blocks.includes(reasoning)) blocks.push(reasoning);
    }
    return (delta.tool_calls ?? []).reduce((sum, fragment) => sum + join(fragment), 0);
  };
}
