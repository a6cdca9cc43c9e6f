import { Duplex } from "node:stream";
import type { PortReply } from "../../../common/gen/farhand/v1/port_pb.ts";
import { MAX_PORT_CHUNK_BYTES, PORT_PATIENCE_MS } from "../../../common/ports.ts";
import type { PortAsk } from "../../machines/port-requests.ts";

const KEEP_MS = PORT_PATIENCE_MS / 3;
const CLOSE_PATIENCE_MS = 5000;

/** Sends a request to the machine, again after each reconnection. Rejects if the machine refuses or stays offline. */
type Ask = (request: NonNullable<PortAsk["ask"]>, signal: AbortSignal) => Promise<PortReply>;

type Done = (error?: Error | null) => void;

/** A connection to a task's port. At most one read and one write are in flight, which gives backpressure both ways. */
export class PortStream extends Duplex {
  readonly #open: (closed: AbortSignal) => Promise<Ask>;
  #askMachine: Ask | undefined;
  readonly #closed = new AbortController();
  /**
   * The keep-alive timer. A slow reader sends no reads, so the machine would think that the connection was abandoned.
   */
  #keeping: NodeJS.Timeout | undefined;
  #readOffset = 0n;
  #writeOffset = 0n;

  constructor(open: (closed: AbortSignal) => Promise<Ask>) {
    super({ highWaterMark: MAX_PORT_CHUNK_BYTES });
    this.#open = open;
  }

  override _construct(done: Done): void {
    const keep = () => this.#ask({ case: "keep", value: true }).catch((error) => this.destroy(error));
    this.#open(this.#closed.signal).then((ask) => {
      this.#askMachine = ask;
      this.#keeping = setTimeout(keep, KEEP_MS).unref();
      done();
      this.emit("connect");
    }, done);
  }

  /** An HTTP agent calls this on a connection that it uses again. */
  ref(): void {}

  override _read(): void {
    this.#ask({ case: "read", value: this.#readOffset }).then(
      ({ data }) => {
        this.#readOffset += BigInt(data.length);
        this.push(data.length > 0 ? data : null);
      },
      (error) => this.destroy(error),
    );
  }

  /** Sends everything that was written during the previous write in one batch. */
  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this.#send(Buffer.concat(chunks.map(({ chunk }) => chunk))).then(() => done(), done);
  }

  override _final(done: Done): void {
    this.#ask({ case: "write", value: { offset: this.#writeOffset, end: true } }).then(() => done(), done);
  }

  override _destroy(error: Error | null, done: Done): void {
    clearTimeout(this.#keeping);
    this.#closed.abort();
    // If this request is lost, the machine closes the connection once it has been idle for long enough.
    this.#askMachine?.({ case: "close", value: true }, AbortSignal.timeout(CLOSE_PATIENCE_MS)).catch(() => {});
    done(error);
  }

  async #send(bytes: Buffer): Promise<void> {
    for (let from = 0; from < bytes.length; from += MAX_PORT_CHUNK_BYTES) {
      const data = bytes.subarray(from, from + MAX_PORT_CHUNK_BYTES);
      await this.#ask({ case: "write", value: { offset: this.#writeOffset, data } });
      this.#writeOffset += BigInt(data.length);
    }
  }

  async #ask(request: Parameters<Ask>[0]): Promise<PortReply> {
    for (;;) {
      this.#closed.signal.throwIfAborted();
      this.#keeping?.refresh();
      const reply = await this.#askMachine?.(request, this.#closed.signal);
      if (!reply) throw new Error("the connection isn't open");
      if (!reply.again) return reply;
    }
  }
}
