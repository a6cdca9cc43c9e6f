/** What a message can carry beside its sender's own words. A connector lists it, and intake/unpack.ts fetches it. */
import { messageOf } from "../../common/problem.ts";

/** Words that the sender passes on. Unless they are the owner's or the agent's, the message loses the owner's trust. */
export interface Quote {
  kind: "quote";
  /** Such as "A forwarded message". Left out if the words already stand in the message's text. */
  heading?: string;
  /** Empty if the service doesn't vouch for one. */
  sender: string;
  isAgents?: boolean;
  text: string;
}

export interface CarriedFile {
  kind: "file";
  name: string;
  /** Who uploaded it. Someone else's file lowers the trust as their words do. */
  sender: string;
  size?: number | undefined;
  open(signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | Uint8Array[]>;
}

export interface Unreadable {
  kind: "unreadable";
  what: string;
  why: string;
}

/** More parts, which take a request to find. If `load` throws, the message is refused, and its source brings it again. */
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
  /** Follows the sender's own words. */
  text: string;
  files: { name: string; bytes: Buffer }[];
  isOutsiders: boolean;
}

export const unreadable = (what: string, cause: unknown): Unreadable => ({
  kind: "unreadable",
  what,
  why: typeof cause === "string" ? cause : messageOf(cause),
});
