/** Converts between the AI SDK's parts and a reply's blocks, keeping whatever the provider wants back. */
import type { LanguageModelV3StreamPart, SharedV3ProviderMetadata } from "@ai-sdk/provider";
import { z } from "zod";
import type { Endpoint, Exchange } from "./dialect.ts";
import { type AssistantMessage, type SdkAssistantMessage, toCallPart, wellFormed } from "./history.ts";
import type { Block } from "./model.ts";

const metadataSchema = z.record(z.string(), z.record(z.string(), z.json()));
type Metadata = z.infer<typeof metadataSchema>;

/** A block's `provider`: who made it, and the signatures or encrypted reasoning that came with it. */
const keptSchema = z.object({ host: z.string(), model: z.string(), metadata: metadataSchema });
/** How version 0.1 stored the signature of Claude's thinking. */
const bareSealSchema = z.union([z.object({ signature: z.string() }), z.object({ redactedData: z.string() })]);

/** Undefined if another model made the block. A signature that a provider can't verify fails the whole request. */
function ownMetadata({ provider }: Block, { api, url, name }: Endpoint): Metadata | undefined {
  const kept = keptSchema.safeParse(provider).data;
  if (!kept) {
    const seal = api === "anthropic" && bareSealSchema.safeParse(provider).data;
    return seal ? { anthropic: seal } : undefined;
  }
  // Claude reads the thinking of some other Claude models, and drops the rest by itself.
  return kept.host === url.host && (kept.model === name || api === "anthropic") ? kept.metadata : undefined;
}

export function toAssistant({ api, blocks }: AssistantMessage, endpoint: Endpoint): SdkAssistantMessage | undefined {
  const content = blocks.flatMap((block): SdkAssistantMessage["content"] => {
    const providerOptions = api === endpoint.api ? ownMetadata(block, endpoint) : undefined;
    if (block.type === "call") return [{ ...toCallPart(block), providerOptions }];
    if (block.type === "reasoning") {
      return providerOptions ? [{ type: "reasoning", text: wellFormed(block.text), providerOptions }] : [];
    }
    return block.text.trim() ? [{ type: "text", text: wellFormed(block.text), providerOptions }] : [];
  });
  // A message must not be empty or end in reasoning, which can happen when the token limit cuts it.
  while (content.at(-1)?.type === "reasoning") content.pop();
  return content.length > 0 ? { role: "assistant", content } : undefined;
}

export function blockReader({ url, name }: Endpoint): Pick<Exchange, "blocks" | "take" | "isThinking"> {
  const blocks: Block[] = [];
  /** Blocks that haven't ended, by type and id. A provider may use an id again after that. */
  const open = new Map<string, Block>();

  function blockAt(type: Block["type"], id: string, tool = ""): Block {
    const known = open.get(`${type} ${id}`);
    if (known) return known;
    const block: Block = type === "call" ? { type, id, name: tool, arguments: "" } : { type, text: "" };
    if (type === "reasoning") block.provider = { host: url.host, model: name, metadata: {} };
    open.set(`${type} ${id}`, block);
    blocks.push(block);
    return block;
  }

  /** Returns the number of characters that were added. */
  function add(block: Block, text: string, given: SharedV3ProviderMetadata | undefined): number {
    if (block.type === "call") block.arguments += text;
    else block.text += text;
    if (!given) return text.length;
    const before = keptSchema.safeParse(block.provider).data?.metadata ?? {};
    const metadata = merged(before, given, block.type);
    if (Object.keys(metadata).length > 0) block.provider = { host: url.host, model: name, metadata };
    return text.length + Math.max(0, JSON.stringify(metadata).length - JSON.stringify(before).length);
  }

  function take(part: LanguageModelV3StreamPart): number {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const isEnd = part.type.endsWith("end");
        if (isEnd && !open.has(`${type} ${part.id}`)) return 0;
        const block = blockAt(type, part.id);
        if (isEnd) open.delete(`${type} ${part.id}`);
        return add(block, "delta" in part ? part.delta : "", part.providerMetadata);
      }
      case "tool-input-start":
        // A tool that the provider ran by itself must not be run again here.
        if (part.providerExecuted) return 0;
        return part.toolName.length + add(blockAt("call", part.id, part.toolName), "", part.providerMetadata);
      case "tool-input-delta": {
        const call = open.get(`call ${part.id}`);
        return call ? add(call, part.delta, undefined) : 0;
      }
      case "tool-call": {
        if (part.providerExecuted) return 0;
        const call = blockAt("call", part.toolCallId, part.toolName);
        open.delete(`call ${part.toolCallId}`);
        if (call.type !== "call") return 0;
        const unseen = Math.max(0, part.input.length - call.arguments.length);
        call.arguments = part.input;
        return unseen + add(call, "", part.providerMetadata);
      }
      default:
        return 0;
    }
  }

  return { blocks, take, isThinking: () => [...open.values()].some(({ type }) => type === "reasoning") };
}

function merged(before: Metadata, given: SharedV3ProviderMetadata, type: Block["type"]): Metadata {
  const metadata = { ...before };
  for (const [provider, fields] of Object.entries(metadataSchema.parse(JSON.parse(JSON.stringify(given))))) {
    // Responses refuses a message that has its item's id but not the reasoning item before it.
    const kept = Object.entries(fields).filter(
      ([key, value]) => value !== null && (key !== "itemId" || type === "reasoning"),
    );
    if (kept.length > 0) metadata[provider] = { ...metadata[provider], ...Object.fromEntries(kept) };
  }
  return metadata;
}
