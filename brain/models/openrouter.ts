/** What OpenRouter adds to chat completions. */
import { z } from "zod";
import type { Endpoint } from "./dialect.ts";
import { cachePoints } from "./history.ts";

/** These models cache only on request. The others cache automatically. */
const CACHED_ON_REQUEST = /claude|^qwen\//;
/** These models refuse their reasoning without its signature, which a reply that was cut lacks. */
const SIGNED_FORMATS = /^(anthropic|google)-/;

export const detailSchema = z.record(z.string(), z.json());
export type Detail = z.infer<typeof detailSchema>;

export const isOpenRouter = ({ api, url }: Endpoint) =>
  api === "openrouter" || /(^|\.)openrouter\.ai$/.test(url.hostname);

/** Adds a streamed piece of `reasoning_details`. A text or summary arrives in many pieces, and must go back as one. */
export function addDetail(details: Detail[], piece: Detail): void {
  const last = details.at(-1);
  const field = piece.type === "reasoning.summary" ? "summary" : "text";
  const continues = last && last.type === piece.type && last.index === piece.index && !last.signature;
  if (!continues || piece.type === "reasoning.encrypted") {
    details.push({ ...piece });
    return;
  }
  const text = `${last[field] ?? ""}${piece[field] ?? ""}`;
  Object.assign(last, Object.fromEntries(Object.entries(piece).filter(([, value]) => value)), { [field]: text });
}

export const isReturnable = ({ type, format, signature }: Detail) =>
  type !== "reasoning.text" || Boolean(signature) || !SIGNED_FORMATS.test(String(format));

interface WireMessage {
  role: string;
  content: string | { type: string }[];
}

/** Marks the messages of a request's body for the cache, if its model needs that. */
export function markForCache(model: string, messages: WireMessage[]): void {
  if (!CACHED_ON_REQUEST.test(model)) return;
  for (const message of cachePoints(messages)) {
    const parts = typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
    const lastText = parts.findLast(({ type }) => type === "text");
    message.content = parts.map((part) =>
      part === lastText ? { ...part, cache_control: { type: "ephemeral" } } : part,
    );
  }
}
