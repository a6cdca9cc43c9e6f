import type { OutputChunk } from "../../common/gen/farhand/v1/link_pb.ts";
import { MAX_CHUNK_BYTES, MAX_FETCH_WAIT_MS, MAX_OPEN_FETCHES } from "../../common/limits.ts";
import type { Frame } from "./dispatch.ts";
import type { PortAsker } from "./port-requests.ts";

const CHUNKS_AHEAD = 2;

/** Pulls output, and the bytes of tasks' ports, from one machine over its link. */
export interface Fetcher {
  /**
   * Resolves to undefined if the link drops first, or has too many fetches open. With `wait`, waits a while for more
   * output.
   */
  fetch(jobId: string, offset: number, wait: boolean): Promise<OutputChunk | undefined>;
  receive(chunk: OutputChunk): void;
  dropped: AbortSignal;
  ports: PortAsker;
}

export function createFetcher(send: (frame: Frame) => void, dropped: AbortSignal, ports: PortAsker): Fetcher {
  const open = new Map<number, (chunk: OutputChunk | undefined) => void>();
  let lastId = 0;
  dropped.addEventListener("abort", () => {
    for (const settle of open.values()) settle(undefined);
  });
  return {
    dropped,
    ports,
    async fetch(jobId, offset, wait) {
      if (dropped.aborted || open.size >= MAX_OPEN_FETCHES) return undefined;
      const fetchId = ++lastId % 2 ** 32;
      const waitMs = wait ? MAX_FETCH_WAIT_MS : 0;
      send({ case: "fetchOutput", value: { fetchId, jobId, offset: BigInt(offset), length: MAX_CHUNK_BYTES, waitMs } });
      return new Promise((resolve) => open.set(fetchId, resolve));
    },
    receive(chunk) {
      open.get(chunk.fetchId)?.(chunk);
      open.delete(chunk.fetchId);
    },
  };
}

type Fetch = (offset: number, wait: boolean) => Promise<OutputChunk | undefined>;

/**
 * Prefetches the full chunks that are known to follow, so that the machine, the link and the reader work in parallel.
 */
export function readingAhead(fetch: Fetch): Fetch {
  let ahead = new Map<number, ReturnType<Fetch>>();
  return async (offset, wait) => {
    const chunk = (await ahead.get(offset)) ?? (await fetch(offset, wait));
    const next = new Map<number, ReturnType<Fetch>>();
    for (let count = 1; chunk?.data.length === MAX_CHUNK_BYTES && count <= CHUNKS_AHEAD; count++) {
      const from = Number(chunk.offset) + count * MAX_CHUNK_BYTES;
      // If a prefetch fails, the chunk is fetched again when it is needed.
      if (from + MAX_CHUNK_BYTES <= chunk.size)
        next.set(from, ahead.get(from) ?? fetch(from, false).catch(() => undefined));
    }
    ahead = next;
    return chunk;
  };
}
