import { BYTES_PER_TOKEN, bytesOf } from "../models/tokens.ts";
import type { Setup } from "../sessions/events.ts";
import type { Session } from "../sessions/sessions.ts";
import { type Role, setupOf } from "./role.ts";

/** With less than this beside the prompt and tools, a session can't work. */
const LEAST_BYTES = 4000;

const sizes = new WeakMap<Setup, number>();

/**
 * How a model's context is shared out, in bytes, after the prompt and tools. What a compaction leaves and what one step
 * adds come to well under `full`, so one compaction is always enough. The last quarter is for the reply.
 */
export type Room = ReturnType<typeof roomOf>;

export function roomOf(role: Role, { contextCap }: Pick<Session, "contextCap">, setup: Setup = setupOf(role)) {
  const tokens = Math.min(role.context, contextCap ?? Number.POSITIVE_INFINITY);
  const setupBytes = sizes.get(setup) ?? bytesOf(setup);
  sizes.set(setup, setupBytes);
  const free = tokens * BYTES_PER_TOKEN - setupBytes;
  const share = (part: number) => Math.floor(Math.max(free, LEAST_BYTES) * part);
  return {
    tokens,
    isEnough: free >= LEAST_BYTES,
    /** Of the whole request. */
    full: setupBytes + share(0.75),
    news: share(0.25),
    /** All of a compaction's text, and its three parts. */
    head: share(0.35),
    pinned: share(0.15),
    summary: share(0.07),
    recent: share(0.06),
    summaryInput: share(0.6),
  };
}
