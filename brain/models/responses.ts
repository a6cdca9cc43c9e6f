/** OpenAI's Responses API, which DeepSeek, xAI, LM Studio and others serve too. */
import { createOpenAI } from "@ai-sdk/openai";
import type { LanguageModelV3StreamPart } from "@ai-sdk/provider";
import { z } from "zod";
import { baseOf, type Dialect } from "./dialect.ts";
import { editingBody } from "./request-body.ts";
import { mendedEvents } from "./responses-events.ts";
import { callModel } from "./sdk-call.ts";

/**
 * Open models stream their reasoning as plain text, which the SDK ignores and DeepSeek wants back. It passes through the
 * SDK as a summary, with this mark in place of its encrypted content.
 */
const PLAIN = "plain text";
const plainDeltaSchema = z.object({
  type: z.literal("response.reasoning_text.delta"),
  item_id: z.string(),
  delta: z.string(),
});

interface InputItem {
  encrypted_content?: string;
  summary?: { text: string }[];
}

export const responses: Dialect = async (endpoint, request, { fetch, abortSignal }) => {
  const send = editingBody(fetch, (body: { input: InputItem[] }) => ({ ...body, input: body.input.map(asGiven) }));
  const provider = createOpenAI({
    baseURL: baseOf(endpoint.url),
    // Left undefined, the key would be taken from the environment and sent to whichever host is set.
    apiKey: endpoint.key ?? "none",
    fetch: async (url, init) => mendedEvents(await send(url, init)),
  });
  const exchange = await callModel(provider.responses(endpoint.name), endpoint, request, abortSignal);
  return { ...exchange, take: (part) => exchange.take(plainReasoning(part) ?? part) };
};

function plainReasoning(part: LanguageModelV3StreamPart): LanguageModelV3StreamPart | undefined {
  const event = part.type === "raw" && plainDeltaSchema.safeParse(part.rawValue).data;
  if (!event) return undefined;
  const providerMetadata = { openai: { reasoningEncryptedContent: PLAIN } };
  return { type: "reasoning-delta", id: `${event.item_id}:0`, delta: event.delta, providerMetadata };
}

function asGiven(item: InputItem): object {
  if (item.encrypted_content !== PLAIN) return item;
  const content = item.summary?.map(({ text }) => ({ type: "reasoning_text", text }));
  return { ...item, encrypted_content: undefined, summary: [], content };
}
