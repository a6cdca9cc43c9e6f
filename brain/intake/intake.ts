/** Triggers that arrive together share a transaction, so they wait for the disk only once. */
import { rulesInForce } from "../memory/tuning.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";
import { trustOf } from "../triggers/gate.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";
import { admit } from "./admit.ts";
import { type InTurn, unpack } from "./unpack.ts";

const AT_ONCE = 50;
const MAX_WAITING = 5000;
const DOWNLOADS_AT_ONCE = 4;
const MAX_THREAD_LENGTH = 300;

interface Waiting {
  source: Source;
  incoming: Incoming;
  resolve(): void;
  reject(error: unknown): void;
}

export function createIntake(store: Store): (source: Source, incoming: Incoming) => Promise<void> {
  const waiting: Waiting[] = [];
  let isDraining = false;

  async function commit(batch: Waiting[]): Promise<void> {
    try {
      await store.transact(async (tx) => {
        const tuned = new Map<Source, Source>();
        for (const { source, incoming } of batch) {
          const inForce = tuned.get(source) ?? {
            ...source,
            rules: await rulesInForce(tx.db, source.name, source.rules),
          };
          tuned.set(source, inForce);
          await admit(tx, inForce, incoming);
        }
      });
      for (const { resolve } of batch) resolve();
    } catch (error) {
      // Retry them one by one, so that a refused trigger doesn't fail the others.
      for (const one of batch) await (batch.length > 1 ? commit([one]) : one.reject(error));
    }
  }

  async function drain(): Promise<void> {
    isDraining = true;
    while (waiting.length > 0) {
      await new Promise(setImmediate);
      await commit(waiting.splice(0, AT_ONCE));
    }
    isDraining = false;
  }

  const enqueue = (source: Source, incoming: Incoming) =>
    new Promise<void>((resolve, reject) => {
      waiting.push({ source, incoming, resolve, reject });
      if (!isDraining) void drain();
    });

  /** For each thread, a promise for its last message that is being unpacked or is waiting behind one that is. */
  const tails = new Map<string, Promise<unknown>>();

  /** Keeps a thread's messages in order: "Summarise that" must not overtake the file that it is about. */
  async function enqueueInOrder(source: Source, incoming: Incoming, inTurn: InTurn): Promise<void> {
    const stored = Promise.resolve(tails.get(incoming.thread)).then(async () => {
      const unpacked = incoming.carried?.length ? await unpack(store, source, incoming, inTurn) : undefined;
      await enqueue(source, { ...incoming, unpacked });
    });
    // The caller gets any failure. The next message only needs to wait for this one to finish.
    const tail = stored.catch(() => {});
    tails.set(incoming.thread, tail);
    await tail;
    if (tails.get(incoming.thread) === tail) tails.delete(incoming.thread);
    return stored;
  }

  /** Each source has one quota for the owner and one for outsiders, so a flood delays and refuses only its own kind. */
  const shares = new Map<string, { unstored: number; inTurn: InTurn }>();

  return async (source, given) => {
    const key = `${source.name} ${trustOf(source.rules, given.sender)}`;
    const share = shares.get(key) ?? { unstored: 0, inTurn: createLanes(DOWNLOADS_AT_ONCE) };
    shares.set(key, share);
    if (share.unstored >= MAX_WAITING) throw new Rejection("too_many", "Too many triggers are waiting to be stored.");
    // A thread's id appears in lines that models read as the system's, so only safe characters are kept.
    const thread = given.thread.replace(/[^\w./#@:+=-]/g, "_").slice(0, MAX_THREAD_LENGTH);
    const incoming = { ...given, thread };
    share.unstored++;
    try {
      if (given.carried?.length || tails.has(thread)) await enqueueInOrder(source, incoming, share.inTurn);
      else await enqueue(source, incoming);
    } finally {
      share.unstored--;
    }
  };
}

/** Runs at most `count` downloads at once, in the order in which they were requested. */
function createLanes(count: number): InTurn {
  const queued: (() => void)[] = [];
  let free = count;
  return async (download) => {
    if (free > 0) free--;
    else await new Promise<void>((resolve) => queued.push(resolve));
    try {
      return await download();
    } finally {
      const next = queued.shift();
      if (next) next();
      else free++;
    }
  };
}
