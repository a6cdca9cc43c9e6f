import { BYTES_PER_TOKEN, bytesOf } from "../models/tokens.ts";
import type { Setup } from "../sessions/events.ts";
import type { Session } from "../sessions/sessions.ts";
import { type Role, setupOf } from "./role.ts";

/** A session needs at least this many bytes of context besides its prompt and tools. */
const LEAST_BYTES = 4000;

const sizes = new WeakMap<Setup, number>();

/**
 * How a model's context is divided, in bytes, after the prompt and tools. A compaction's text and one step's new events
 * add up to well under `full`, so one compaction is always enough. The last quarter is for the reply.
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
    /** The size at which the whole request counts as full. */
    full: setupBytes + share(0.75),
    news: share(0.25),
    /** The size of a compaction's whole text. `pinned`, `summary` and `recent` are its three parts. */
    head: share(0.35),
    pinned: share(0.15),
    summary: share(0.07),
    recent: share(0.06),
    summaryInput: share(0.6),
  };
}
