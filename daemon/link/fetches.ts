import type { FetchOutput } from "../../common/gen/farhand/v1/link_pb.ts";
import { ID_PATTERN, MAX_CHUNK_BYTES, MAX_FETCH_WAIT_MS, MAX_OPEN_FETCHES } from "../../common/limits.ts";
import { hasEnded, type Journal } from "../jobs/journal.ts";
import { SpoolReader } from "../jobs/spool.ts";
import { MalformedFrame } from "../jobs/validation.ts";
import type { Frame, Outbox } from "./outbox.ts";

/** Answers each FetchOutput of one link with exactly one chunk. */
export class Fetches {
  readonly #journal: Journal;
  readonly #spool: string;
  readonly #outbox: Outbox;
  /** Fetches that wait until their job prints more or ends. */
  readonly #held = new Map<FetchOutput, NodeJS.Timeout>();
  #open = 0;
  /** The outbox sends a frame before it builds the next, so one buffer is enough. An idle daemon can free it. */
  #buffer: WeakRef<Buffer> | undefined;

  constructor(journal: Journal, spool: string, outbox: Outbox) {
    this.#journal = journal;
    this.#spool = spool;
    this.#outbox = outbox;
  }

  receive(fetch: FetchOutput): void {
    if (++this.#open > MAX_OPEN_FETCHES) throw new MalformedFrame(`more than ${MAX_OPEN_FETCHES} fetches are open`);
    if (fetch.waitMs === 0 || this.#hasNews(fetch)) {
      this.#answer(fetch);
      return;
    }
    const timer = setTimeout(() => this.#answer(fetch), Math.min(fetch.waitMs, MAX_FETCH_WAIT_MS));
    this.#held.set(fetch, timer);
  }

  /** Call when a job has printed more or has changed state. */
  wake(jobId: string): void {
    for (const fetch of this.#held.keys()) if (fetch.jobId === jobId && this.#hasNews(fetch)) this.#answer(fetch);
  }

  close(): void {
    for (const timer of this.#held.values()) clearTimeout(timer);
    this.#held.clear();
  }

  #find(jobId: string) {
    const record = ID_PATTERN.test(jobId) ? this.#journal.find(jobId) : undefined;
    return record && { record, output: new SpoolReader(this.#spool, jobId) };
  }

  #hasNews({ jobId, offset }: FetchOutput): boolean {
    const job = this.#find(jobId);
    return !job || hasEnded(job.record) || job.output.size > offset;
  }

  #answer(fetch: FetchOutput): void {
    clearTimeout(this.#held.get(fetch));
    this.#held.delete(fetch);
    this.#outbox.put("output", fetch, () => {
      this.#open--;
      return this.#chunkFor(fetch);
    });
  }

  #chunkFor({ fetchId, jobId, offset, length }: FetchOutput): Frame {
    const job = this.#find(jobId);
    if (!job || job.output.size < job.record.outputSize) {
      const size = BigInt(job?.record.outputSize ?? 0);
      return { case: "outputChunk", value: { fetchId, offset, size, ended: job !== undefined, gone: true } };
    }
    const size = BigInt(job.output.size);
    const chunk = { fetchId, offset, size, ended: hasEnded(job.record) };
    if (offset >= size) return { case: "outputChunk", value: chunk };
    const buffer = this.#buffer?.deref() ?? Buffer.allocUnsafeSlow(MAX_CHUNK_BYTES);
    this.#buffer = new WeakRef(buffer);
    const piece = job.output.read(Number(offset), Math.min(length, MAX_CHUNK_BYTES), buffer);
    return { case: "outputChunk", value: { ...chunk, offset: BigInt(piece.offset), data: piece.data } };
  }
}
