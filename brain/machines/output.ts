import { nextHint } from "../store/next-hint.ts";
import type { Store } from "../store/store.ts";
import { getJob, type Job } from "./jobs.ts";
import { getMachine } from "./machines.ts";
import { type Fetcher, readingAhead } from "./output-fetcher.ts";
import { relayedFetcher } from "./relayed-fetches.ts";

/** How often a reader that follows a job looks again while the job is queued or its machine is away. */
const FOLLOW_RETRY_MS = 250;

/** Bytes of a job's output and where they stand in it. */
export interface Piece {
  offset: number;
  data: Uint8Array;
}

/** The output that the brain stores: its head and its tail. They are one piece unless the output is long. */
export function storedPieces({ outputSize, outputHead, outputTail }: Job): Piece[] {
  const head = { offset: 0, data: outputHead ?? new Uint8Array() };
  const tail = { offset: outputSize - (outputTail?.length ?? 0), data: outputTail ?? new Uint8Array() };
  return head.data.length === tail.offset ? [{ offset: 0, data: Buffer.concat([head.data, tail.data]) }] : [head, tail];
}

interface Reading {
  offset: number;
  /** Goes on until the job has ended, however long its machine is away. */
  follow: boolean;
  signal: AbortSignal;
}

/**
 * Reads a job's output from an offset. It comes from the machine's spool if possible, and otherwise from what the brain
 * stores. A gap between two pieces is a part that neither has.
 */
export async function* readOutput(
  store: Store,
  fetchers: Map<string, Fetcher>,
  id: string,
  reading: Reading,
): AsyncGenerator<Piece> {
  const { follow, signal } = reading;
  let { offset } = reading;
  /**
   * Without `follow`, reading stops at the size that the output had at first. Otherwise a flood of output would never
   * let it end.
   */
  let wanted: bigint | undefined;
  while (!signal.aborted) {
    let job = await getJob(store.db, id);
    const storedWhole = () => job.endedAt !== null && storedPieces(job).length === 1;
    const fetcher =
      job.offeredAt === null || storedWhole()
        ? undefined
        : (fetchers.get(job.machineId) ?? (await relayedFetcher(store, job.machineId, signal)));
    let gone = false;
    const fetch = fetcher && readingAhead((from, wait) => fetcher.fetch(id, from, wait));
    while (fetch && !signal.aborted) {
      const chunk = await fetch(offset, follow);
      gone = chunk?.gone ?? false;
      if (!chunk || gone) break;
      if (chunk.data.length > 0) {
        yield { offset: Number(chunk.offset), data: chunk.data };
        offset = Number(chunk.offset) + chunk.data.length;
      }
      if (follow || wanted === undefined) wanted = chunk.size;
      const caughtUp = offset >= wanted || chunk.data.length === 0;
      if (caughtUp && (chunk.ended || !follow)) return;
    }

    job = await getJob(store.db, id);
    // With `follow`, wait for the machine instead of skipping the middle, unless the machine will never supply it.
    const waitForMachine = !storedWhole() && !gone && (await getMachine(store.db, job.machineId)).revokedAt === null;
    if (!follow || (job.endedAt !== null && !waitForMachine)) {
      for (const piece of storedPieces(job)) {
        const skip = Math.max(0, offset - piece.offset);
        if (skip < piece.data.length) yield { offset: piece.offset + skip, data: piece.data.subarray(skip) };
      }
      return;
    }
    await nextHint(store, `job:${id}`, FOLLOW_RETRY_MS, signal);
  }
}
