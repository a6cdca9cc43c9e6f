import { createAnthropic } from "@ai-sdk/anthropic";
import type { LanguageModelV3StreamPart } from "@ai-sdk/provider";
import { z } from "zod";
import type { Dialect } from "./dialect.ts";
import {
  type AssistantMessage,
  type SdkAssistantMessage,
  toCallPart,
  toPrompt,
  toTools,
  wellFormed,
} from "./history.ts";
import type { Block, Finish } from "./model.ts";

/** This API has no default of its own. The SDK lowers it for models that allow less. */
const DEFAULT_MAX_OUTPUT_TOKENS = 32_000;
const CACHE_MARK = { anthropic: { cacheControl: { type: "ephemeral" } } };

const FINISHES = new Map<string, Finish>([
  ["end_turn", "complete"],
  ["stop_sequence", "complete"],
  ["tool_use", "complete"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "filtered"],
]);

/** What proves a thinking block to be the model's own. */
const sealSchema = z.union([z.object({ signature: z.string() }), z.object({ redactedData: z.string() })]);

export const anthropic: Dialect = async ({ url, key, name, maxOutputTokens }, request, { fetch, abortSignal }) => {
  const baseURL = `${url.origin}${url.pathname.replace(/(\/v1)?\/*$/, "")}/v1`;
  // Left undefined, the key would be taken from the environment and sent to whichever host is set.
  const model = createAnthropic({
    baseURL,
    apiKey: key ?? "none",
    fetch: request.toolsOff ? withToolsOff(fetch) : fetch,
  })(name);

  const prompt = toPrompt(request, toAssistant);
  // The cache is searched only 20 blocks back from a mark, so the end of the previous request gets one too.
  const previousEnd = prompt.findLastIndex(({ role }) => role === "assistant") - 1;
  for (const message of [prompt[0], prompt[previousEnd], prompt.at(-1)]) {
    if (message) message.providerOptions = CACHE_MARK;
  }

  const { stream } = await model.doStream({
    prompt,
    tools: toTools(request),
    maxOutputTokens: maxOutputTokens ?? DEFAULT_MAX_OUTPUT_TOKENS,
    abortSignal,
  });
  const blocks: Block[] = [];
  return { stream, blocks, finishes: FINISHES, take: (part) => take(blocks, part) };
};

/** The SDK would turn tools off by leaving them out, which misses the cache and breaks a history that has calls. */
function withToolsOff(send: typeof fetch): typeof fetch {
  return (url, init) => {
    const body = JSON.parse(String(init?.body));
    return send(url, { ...init, body: JSON.stringify({ ...body, tool_choice: body.tools && { type: "none" } }) });
  };
}

function toAssistant({ api, blocks }: AssistantMessage): SdkAssistantMessage | undefined {
  const content = blocks.flatMap((block): SdkAssistantMessage["content"] => {
    if (block.type === "call") return [toCallPart(block)];
    if (block.type === "text") return block.text.trim() ? [{ type: "text", text: wellFormed(block.text) }] : [];
    const seal = api === "anthropic" && sealSchema.safeParse(block.provider).data;
    return seal ? [{ type: "reasoning", text: block.text, providerOptions: { anthropic: seal } }] : [];
  });
  // A message may be neither empty nor end in thinking, as one cut by the token limit can.
  while (content.at(-1)?.type === "reasoning") content.pop();
  return content.length > 0 ? { role: "assistant", content } : undefined;
}

/** Blocks arrive one after another, so every delta belongs to the last. */
function take(blocks: Block[], part: LanguageModelV3StreamPart): number {
  if (part.type === "text-start") blocks.push({ type: "text", text: "" });
  if (part.type === "reasoning-start") blocks.push({ type: "reasoning", text: "" });
  if (part.type === "tool-input-start") blocks.push({ type: "call", id: part.id, name: part.toolName, arguments: "" });
  const block = blocks.at(-1);
  if (!block) return 0;

  switch (part.type) {
    case "tool-input-start":
      return part.id.length + part.toolName.length;
    case "tool-call":
      if (block.type === "call") block.arguments = part.input;
      return 0;
    case "text-delta":
    case "tool-input-delta":
      if (block.type === "call") block.arguments += part.delta;
      else block.text += part.delta;
      return part.delta.length;
    case "reasoning-start":
    case "reasoning-delta": {
      if (block.type !== "reasoning") return 0;
      const text = part.type === "reasoning-delta" ? part.delta : "";
      const seal = sealSchema.safeParse(part.providerMetadata?.anthropic).data;
      block.text += text;
      if (seal) block.provider = seal;
      return text.length + (seal ? JSON.stringify(seal).length : 0);
    }
    default:
      return 0;
  }
}
