/** Converts between chat-completions messages and a reply's blocks, keeping whatever the server wants back. */
import type { LanguageModelV3StreamPart } from "@ai-sdk/provider";
import { z } from "zod";
import { callJoiner, fragmentSchema } from "./call-fragments.ts";
import type { Endpoint } from "./dialect.ts";
import { type AssistantMessage, type SdkAssistantMessage, toCallPart, wellFormed } from "./history.ts";
import type { Block, CallBlock, Json, ModelApi, ModelRequest } from "./model.ts";
import { addDetail, type Detail, detailSchema, isOpenRouter, isReturnable } from "./openrouter.ts";

const CHAT_APIS: ModelApi[] = ["openai", "deepseek", "openrouter"];
const REASONING_FIELDS = ["reasoning_content", "reasoning"] as const;
type ReasoningField = (typeof REASONING_FIELDS)[number];

/** What Gemini takes in place of a signature, for a call that another model made. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

/** Who sent a reasoning block, and how: in a field of the message, as `reasoning_details`, or between tags in its text. */
const originSchema = z.object({
  host: z.string(),
  model: z.string(),
  field: z.enum(REASONING_FIELDS).optional(),
  details: z.array(detailSchema).optional(),
  tag: z.string().optional(),
});
type Origin = z.infer<typeof originSchema>;
const originOf = (block: Block) =>
  block.type === "reasoning" ? originSchema.safeParse(block.provider).data : undefined;

const extraSchema = z.object({ host: z.string(), extra_content: z.json() });

const deltaSchema = z.object({
  reasoning_content: z.string().nullish(),
  reasoning: z.string().nullish(),
  reasoning_details: z.array(detailSchema).nullish().catch(undefined),
  tool_calls: z.array(fragmentSchema).nullish(),
});
const chunkSchema = z.object({ choices: z.array(z.object({ delta: deltaSchema.nullish() })) });

/**
 * The field in which to send reasoning back, if any. A server that reasons may refuse a message without the field, and
 * one that doesn't may refuse a message with it.
 */
export function reasoningField(endpoint: Endpoint, { messages }: ModelRequest): ReasoningField | undefined {
  const { api, url, name } = endpoint;
  if (api === "deepseek") return "reasoning_content";
  // OpenRouter's one host serves many models, and `reasoning_details` stands in for the field.
  const suits = (origin: Origin) =>
    isOpenRouter(endpoint)
      ? origin.model === name && !origin.details
      : origin.host === url.host || origin.model === name;
  return messages
    .flatMap((message) => (message.role === "assistant" ? message.blocks.map(originOf) : []))
    .findLast((origin) => origin?.field && suits(origin))?.field;
}

export function toAssistant(
  { api, blocks }: AssistantMessage,
  endpoint: Endpoint,
  field: ReasoningField | undefined,
): SdkAssistantMessage {
  let text = "";
  let reasoning = "";
  let details: Detail[] | undefined;
  for (const block of blocks) {
    if (block.type === "text") text += block.text;
    if (block.type !== "reasoning" || !CHAT_APIS.includes(api)) continue;
    const origin = originOf(block);
    const own = origin?.host === endpoint.url.host && origin.model === endpoint.name ? origin : undefined;
    if (own?.tag) text += `<${own.tag}>${block.text}</${own.tag}>\n\n`;
    else reasoning += block.text;
    details ??= own?.details?.filter(isReturnable);
  }
  const content = blocks
    .filter((block) => block.type === "call")
    .map((call, index) => {
      const needsSignature = index === 0 && endpoint.url.hostname.endsWith(".googleapis.com");
      const extra_content =
        (api === endpoint.api ? ownExtra(call, endpoint) : undefined) ?? (needsSignature ? UNSIGNED : undefined);
      return { ...toCallPart(call), providerOptions: { openaiCompatible: { extra_content } } };
    });
  // Set as raw fields, because the SDK would turn empty text into null and leave out empty reasoning.
  const fields = {
    content: wellFormed(text),
    ...(field && { [field]: wellFormed(reasoning) }),
    reasoning_details: details,
  };
  return { role: "assistant", content, providerOptions: { openaiCompatible: fields } };
}

/** Version 0.1 stored a call's `extra_content` bare, with no host. */
function ownExtra({ provider }: CallBlock, { url }: Endpoint): Json | undefined {
  const kept = extraSchema.safeParse(provider).data;
  if (!kept) return provider;
  return kept.host === url.host ? kept.extra_content : undefined;
}

export function chatReader(blocks: Block[], { url, name }: Endpoint): (part: LanguageModelV3StreamPart) => number {
  const join = callJoiner(blocks, url.host);
  // A message has one text and one reasoning, however their pieces interleave.
  const text: Block = { type: "text", text: "" };
  const reasoning: Block = { type: "reasoning", text: "" };
  const origin: Origin = { host: url.host, model: name };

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
    if (field && !reasoning.text) origin.field = field;
    const pieces = delta.reasoning_details ?? [];
    for (const piece of pieces) {
      origin.details ??= [];
      addDetail(origin.details, piece);
    }
    if (field || pieces.length > 0) {
      reasoning.provider = origin;
      if (!blocks.includes(reasoning)) blocks.push(reasoning);
    }
    const detailed = pieces.reduce(
      (sum, { text, summary, data, signature }) => sum + [text, summary, data, signature].join("").length,
      0,
    );
    return (delta.tool_calls ?? []).reduce((sum, fragment) => sum + join(fragment), detailed);
  };
}
