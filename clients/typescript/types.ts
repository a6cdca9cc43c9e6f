/** The options and results of `Farhand`'s methods, apart from the API's own types. */
import type { FeedEntry, JobView, ProgressView, TaskView } from "./views.ts";

export interface FarhandOptions {
  /** Default: FARHAND_URL, farhand.toml, the last `farhand login`, or else the brain of this computer. */
  url?: string | undefined;
  /** Default: FARHAND_TOKEN, farhand.toml, or else the token that was saved for that brain. */
  token?: string | undefined;
  /** Send the token over plain HTTP to another computer. */
  allowHttp?: boolean | undefined;
  /**
   * The owner's zone, such as `Europe/Oslo`. With a `full` token, the brain uses it unless one has been set or chosen.
   */
  timeZone?: string | undefined;
}

export interface WaitOptions {
  signal?: AbortSignal | undefined;
  /** How long to wait for a brain that has gone away. Default: 10 minutes. */
  patienceMs?: number | undefined;
  /** Called each time that the brain goes away. */
  onLost?: (() => void) | undefined;
}

export interface FeedOptions extends WaitOptions {
  /** The last cursor seen. Default: now. */
  after?: number | undefined;
  /** A thread. Adds `partial` entries with the reply that is being written there. */
  partial?: string | undefined;
  /** A task. Adds `step` entries with the reply that its Worker is writing. */
  step?: string | undefined;
}

/** Entries with no cursor are not kept, and each replaces the one before. */
export type LiveEntry =
  | FeedEntry
  | { type: "partial"; text: string }
  | { type: "step"; step?: { after: number; text: string; calls: { tool: string; subject: string }[] } | undefined };

export interface SendOptions {
  /** Default: `main`. */
  thread?: string | undefined;
  /** Where the work is to be done: an absolute path, or a folder's name in a workspace. */
  folder?: string | undefined;
  /** Where the message was typed. The Router is told. */
  cwd?: string | undefined;
  /** The machine that has that folder. */
  machine?: string | undefined;
  /** Ids from `files.upload`. */
  attachments?: string[] | undefined;
  /** Messages with the same key are sent only once. Default: a random key. */
  idempotencyKey?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface FollowOptions extends WaitOptions {
  /** How long the work may wait for the owner. Default: not at all for a question, and 60 s for an approval or a machine. */
  ownerWaitMs?: number | undefined;
  /** Called once for each task that is only waiting on a background job. Such a wait may never end. */
  onRest?: ((task: string) => void) | undefined;
}

export interface WorkResult {
  /** `failed` if any task failed, and else `cancelled` if any was cancelled. */
  outcome: "done" | "failed" | "cancelled" | "needs_owner";
  /** With `needs_owner`. `paused` is for a cap, a refused key or the like. */
  waitsFor?: ProgressView["waitsFor"] | "paused";
  /** All that the agent has said in the thread since the message. */
  replies: string[];
  tasks: TaskView[];
}

/** The entries of the feed that concern a message's thread, and last of all the result. */
export type WorkEvent = FeedEntry | ({ type: "end" } & WorkResult);

export interface RunOptions extends WaitOptions {
  /** Default: the machine's first workspace. */
  cwd?: string | undefined;
  /** Names of the machine's secrets, which become environment variables. */
  secrets?: string[] | undefined;
  pty?: boolean | undefined;
  /** Another sandbox profile. A laxer one needs approval. */
  profile?: string | undefined;
  /** Seconds, after which the command is stopped. */
  timeout?: number | undefined;
  /** Commands with the same key run only once. Default: a random key. */
  idempotencyKey?: string | undefined;
  /** Gets the output as it comes. */
  onOutput?: ((text: string) => void) | undefined;
}

export interface RunResult {
  /** 255 if the command has no exit code of its own. `job.state` and `job.reason` then say why. */
  exitCode: number;
  /** Both streams, as text. */
  output: string;
  job: JobView;
}

export interface ReviewOptions {
  /** Show only the changes of this commit. */
  commit?: string | undefined;
  /** Only this file, with up to 2,000 of its lines. */
  path?: string | undefined;
  /** How many files to skip, or lines of the one file. */
  skip?: number | undefined;
}

export interface VerdictOptions extends WaitOptions {
  /** The `version` of a review. If the changes have been modified since that review, nothing is done. */
  reviewed?: string | undefined;
  /** Take changes that conflict, with markers. */
  markers?: boolean | undefined;
  /** The new place of a checkout that has moved. */
  into?: string | undefined;
  /** For changes made in place: only these files and folders. */
  paths?: string[] | undefined;
}
