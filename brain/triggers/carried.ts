/** What a message can carry beside its sender's own words. A connector lists it, and intake/unpack.ts fetches it. */
import { messageOf } from "../../common/problem.ts";

/**
 * Text that the sender quotes or forwards. Unless the owner or the agent wrote it, the message loses the owner's trust.
 */
export interface Quote {
  kind: "quote";
  /** Such as "A forwarded message". Left out if the quote is already part of the message's text. */
  heading?: string;
  /** Who wrote the quote. Empty if the service doesn't vouch for that. */
  sender: string;
  isAgents?: boolean;
  text: string;
}

export interface CarriedFile {
  kind: "file";
  name: string;
  /** Who uploaded the file. Someone else's file lowers the message's trust, as a quote of theirs does. */
  sender: string;
  size?: number | undefined;
  open(signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | Uint8Array[]>;
}

export interface Unreadable {
  kind: "unreadable";
  what: string;
  why: string;
}

/**
 * Parts that take another request to find. If `load` throws, the message is refused and its source delivers it again.
 */
export interface Lookup {
  kind: "lookup";
  what: string;
  /** A thread is new until one of its messages has been for the agent. */
  load(isNewThread: boolean): Promise<Part[]>;
}

export type Part = Quote | CarriedFile | Unreadable;
export type Carried = Part | Lookup;

/** What a message carried, ready to store. */
export interface Unpacked {
  /** Text to append to the sender's own words. */
  text: string;
  files: { name: string; bytes: Buffer }[];
  isOutsiders: boolean;
}

export const unreadable = (what: string, cause: unknown): Unreadable => ({
  kind: "unreadable",
  what,
  why: typeof cause === "string" ? cause : messageOf(cause),
});
