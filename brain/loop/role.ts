import { isDeepStrictEqual } from "node:util";
import type { GatedModel } from "../models/gate.ts";
import type { Block } from "../models/model.ts";
import type { Logged, Setup } from "../sessions/events.ts";
import { append, type Session } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { PartialReply } from "../threads/partial-replies.ts";
import type { Entry } from "./digest.ts";
import type { Tool, Turn } from "./tool.ts";

/** Everything that the loop knows about a role, such as the Router or a Worker. */
export interface Role {
  prompt: string;
  tools: Tool[];
  model: GatedModel;
  /** The most tokens that a request and its reply may take. */
  context: number;
  /**
   * Facts that change, such as the time, by topic. The model sees each when it has changed. A change doesn't wake the
   * session.
   */
  facts(db: Db, session: string, now: number): Promise<Record<string, string>>;
  /**
   * The texts that must survive a compaction up to `through` word for word. They come from the rows, not the summary.
   */
  pinned(db: Db, session: string, through: number): Promise<{ title: string; entries: Entry[] }[]>;
  /** Whether this tool call only delivers its `text` argument as the answer. */
  isAnswer(tool: string, args: Record<string, unknown>): boolean;
  /** Undefined for a session whose replies nobody watches as they are written. */
  partialReplyOf?(session: string): PartialReplyOf | undefined;
  /** How many items the request that is being answered asks for, if it names a number. */
  wanted(db: Db, session: string, read: number): Promise<number | undefined>;
  /** Runs in the step's transaction after the calls of a complete reply. It may wake the session again. */
  afterTurn(turn: Turn, ending: TurnEnding): Promise<void>;
  /** Runs when a step failed. After a `final` failure, it must not leave the session due. */
  onFailure(tx: Tx, session: string, failure: StepFailure): Promise<void>;
  /** Runs before the first reply after a failure is applied. */
  onRecovery(tx: Tx, session: string): Promise<void>;
  /** Sends the owner a message without calling a model. */
  tell(tx: Tx, session: string, text: string): Promise<void>;
}

/** What people may be shown of a reply while the model is still writing it. */
export type PartialReplyOf = (db: Db, read: number, blocks: Block[]) => Promise<PartialReply | undefined>;

export type RoleOf = (db: Db, session: Pick<Session, "id" | "role">) => Promise<Role>;

export interface TurnEnding {
  text: string;
  calls: number;
  /** A result of this turn has woken the session. */
  continues: boolean;
  /** A call in this turn said that the session now only waits. */
  rests?: boolean;
  /** If this reply answers a reminder, the text of the reply that caused the reminder. */
  remindedAfter: string | undefined;
}

export interface StepFailure {
  /** The cause, worded for the owner. */
  cause: string;
  /** The loop won't try again by itself. */
  final: boolean;
  /** Waiting alone won't fix the cause soon. */
  needsOwner: boolean;
  /** True for the first session to ask about this cause, which must then tell the owner. */
  claimTelling(): Promise<boolean>;
}

/** A preset may leave out the `recall` tool. No text may then refer the model to it. */
export const hasRecall = ({ tools }: Role) => tools.some(({ spec }) => spec.name === "recall");

/** The same prompt and tools give the same `Setup` object, so that derived values can be cached by its identity. */
const setups = new WeakMap<Tool[], Setup>();

export function setupOf({ prompt, tools }: Role): Setup {
  const known = setups.get(tools);
  if (known?.prompt === prompt) return known;
  const setup: Setup = { kind: "setup", prompt, tools: tools.map(({ spec }) => spec) };
  setups.set(tools, setup);
  return setup;
}

/** Maps a logged setup to the `Setup` that it last compared equal to, which saves repeating the deep comparison. */
const equals = new WeakMap<Logged, Setup>();

export function isInForce(window: readonly Logged[], setup: Setup): boolean {
  const logged = window.findLast((event) => event.kind === "setup");
  if (!logged) return false;
  if (equals.get(logged) !== setup && !isDeepStrictEqual(logged, { ...setup, seq: logged.seq })) return false;
  equals.set(logged, setup);
  return true;
}

/** Logs the prompt and tools of a request, unless they are those in force in its window. */
export async function logSetup(tx: Tx, id: string, window: readonly Logged[], setup: Setup): Promise<void> {
  if (!isInForce(window, setup)) await append(tx, id, setup, "passive");
}
