/**
 * Delivers posts from the outbox to a channel, at least once and in each thread's order. Before a retry, it checks
 * whether the earlier attempt arrived.
 */

import { once } from "node:events";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Store, Tx } from "../store/store.ts";
import { storedFile } from "../store/stored-file.ts";
import { announce } from "./notices.ts";
import { DIRECT_SOURCE, MAIN_THREAD, recordMessage } from "./threads.ts";

/** With the waits below, about a day. */
const MAX_ATTEMPTS = 300;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 5 * 60_000;
const LONGEST_REST_MS = 60 * 60_000;
const POSTS_AT_ONCE = 100;

export interface Post {
  /** Random, and the same at every attempt. */
  key: string;
  thread: string;
  address: string | null;
  text: string;
  isFile: boolean;
  createdAt: number;
  /**
   * Set if the post is about a file that a task handed over. It returns undefined once retention has removed the file.
   */
  readFile?: (() => Promise<PostedFile | undefined>) | undefined;
}

export interface PostedFile {
  name: string;
  bytes: Uint8Array;
}

export interface Channel {
  /** The least time between two posts. */
  gapMs: number;
  /**
   * The channel tracks several rate limits itself, and sends nothing under one that is reached. A wait that it asks for
   * then delays only the post that hit the limit.
   */
  keepsOwnLimits?: boolean;
  send(post: Post): Promise<void>;
  /** Whether an earlier attempt got through after all. */
  wasSent(post: Post): Promise<boolean>;
}

/** A channel's refusal of a post, for now or for good. Any other error from a channel is retried. */
export class Refusal extends Error {
  constructor(
    cause: string,
    /** How long to wait before using the channel again. Left out if it will never accept this post. */
    readonly restMs?: number,
  ) {
    super(cause);
  }
}

const isFinal = (error: unknown) => error instanceof Refusal && error.restMs === undefined;

/** The oldest waiting post of each of the channel's threads. Those for the owner's own chats come first. */
function duePosts({ db, now }: Store, source: string) {
  const oldest = db
    .selectFrom("outbox")
    .select((row) => row.fn.min("id").as("id"))
    .where("state", "=", "waiting")
    .groupBy("threadId");
  return db
    .selectFrom("outbox")
    .innerJoin("threads", "threads.id", "outbox.threadId")
    .select(["key", "threadId as thread", "address", "text", "isFile", "fileId", "createdAt", "attempts", "isOwners"])
    .where("outbox.id", "in", oldest)
    .where("source", "=", source)
    .where((row) => row.or([row("attempts", "=", 0), row("dueAt", "<=", now())]))
    .orderBy("isOwners", "desc")
    .orderBy("outbox.id")
    .limit(POSTS_AT_ONCE);
}

/** Marks direct posts as delivered. Clients read them from the thread's record and the feed, so nothing is sent. */
export async function deliverDirectPosts(store: Store): Promise<void> {
  for (const due of await duePosts(store, DIRECT_SOURCE).execute())
    await store.transact((tx) => tx.attempt("post to the owner", () => settle(tx, due, "delivered")));
}

export async function deliverPosts(store: Store, name: string, channel: Channel, stop: AbortSignal): Promise<void> {
  for (const { attempts, isOwners, fileId, ...due } of await duePosts(store, name).execute()) {
    // If a post for the owner has come meanwhile, end this round so that it goes first in the next.
    if (!isOwners && (await duePosts(store, name).where("isOwners", "=", 1).executeTakeFirst())) return;
    if (stop.aborted || Number(await readSaved(store.db, name, "rests until")) > store.now()) return;
    const readFile = fileId === null ? undefined : () => storedFile(store.db, fileId);
    const post = { ...due, isFile: due.isFile === 1, readFile };
    // The attempt is counted before it is made. After a crash, the count shows that the post may have been sent.
    if (!(await store.transact((tx) => reschedule(tx, post, attempts, attempts + 1)))) continue;
    if (stop.aborted) return;
    const over = new AbortController();
    try {
      await Promise.race([attempt(channel, post, attempts > 0), once(stop, "abort", { signal: over.signal })]);
      if (stop.aborted) return;
      await store.transact((tx) => settle(tx, post, "delivered"));
    } catch (error) {
      await store.transact((tx) => afterFailure(tx, name, channel, post, attempts + 1, error));
    } finally {
      over.abort();
    }
    await sleepUnless(stop, channel.gapMs);
  }
}

async function attempt(channel: Channel, post: Post, isUncertain: boolean): Promise<void> {
  // If the channel can never tell whether the post arrived, send it again. A second copy is better than none.
  const wasSent =
    isUncertain && (await channel.wasSent(post).catch((error) => (isFinal(error) ? false : Promise.reject(error))));
  if (!wasSent) await channel.send(post);
}

/** Returns false if another replica has attempted the post since its count of attempts was read as `from`. */
async function reschedule(tx: Tx, { key }: Post, from: number, attempts: number, restMs = 0): Promise<boolean> {
  const dueAt = tx.now + Math.max(restMs, Math.min(FIRST_WAIT_MS * 2 ** (attempts - 1), LONGEST_WAIT_MS));
  const waiting = tx.db
    .updateTable("outbox")
    .set({ attempts, dueAt })
    .where("key", "=", key)
    .where("state", "=", "waiting");
  return (await waiting.where("attempts", "=", from).returning("id").executeTakeFirst()) !== undefined;
}

async function afterFailure(tx: Tx, name: string, channel: Channel, post: Post, attempts: number, error: unknown) {
  const cause = messageOf(error);
  log.warn("Can't deliver a post", { thread: post.thread, attempts, cause });
  const restMs = Math.min((error instanceof Refusal && error.restMs) || 0, LONGEST_REST_MS);
  if (restMs && !channel.keepsOwnLimits) await save(tx, name, "rests until", String(tx.now + restMs));
  if (!isFinal(error) && attempts < MAX_ATTEMPTS) return void (await reschedule(tx, post, attempts, attempts, restMs));
  await settle(tx, post, "abandoned");
  await announce(tx, MAIN_THREAD, `I couldn't post this to ${post.thread} (${cause}):\n${post.text}`);
}

async function settle(tx: Tx, post: Pick<Post, "key" | "thread" | "text">, state: "delivered" | "abandoned") {
  const waiting = tx.db.updateTable("outbox").set({ state }).where("key", "=", post.key).where("state", "=", "waiting");
  const changed = await waiting.returning("fileId").executeTakeFirst();
  if (changed && state === "delivered")
    await recordMessage(tx, post.thread, "agent", post.text, changed.fileId ? [changed.fileId] : []);
  tx.hint("outbox");
}
