import type { Duplex } from "node:stream";
import type { PortWrite } from "../../../common/gen/farhand/v1/port_pb.ts";
import { MAX_PORT_CHUNK_BYTES, PORT_PATIENCE_MS, PORT_WAIT_MS } from "../../../common/ports.ts";
import { Problem } from "../../../common/problem.ts";

type Side = "read" | "write";

/** A connection to a command's server. Reads and writes carry offsets, so a retry never loses or duplicates bytes. */
export class HeldConnection {
  readonly #socket: Duplex;
  readonly #expiry: NodeJS.Timeout;
  /** What the brain hasn't confirmed yet. It starts at `#readOffset`. */
  #unconfirmed: Buffer[] = [];
  #unconfirmedBytes = 0;
  #readOffset = 0;
  #writeOffset = 0;
  /** A repeated request replaces the one that is waiting. */
  readonly #waiting: Partial<Record<Side, () => void>> = {};

  constructor(socket: Duplex, onExpiry: () => void) {
    this.#socket = socket;
    this.#expiry = setTimeout(onExpiry, PORT_PATIENCE_MS);
    socket.on("data", (data: Buffer) => {
      this.#unconfirmed.push(data);
      this.#unconfirmedBytes += data.length;
      if (this.#unconfirmedBytes >= 2 * MAX_PORT_CHUNK_BYTES) socket.pause();
      this.#waiting.read?.();
    });
    // The next read reports the error.
    socket.on("error", () => {});
    for (const event of ["end", "close"]) socket.on(event, () => this.#waiting.read?.());
    for (const event of ["drain", "close"]) socket.on(event, () => this.#waiting.write?.());
  }

  keep(): void {
    this.#expiry.refresh();
  }

  async read(offset: number): Promise<{ data?: Buffer; again?: boolean }> {
    const socket = this.#socket;
    const confirmed = offset - this.#readOffset;
    // A request from an earlier link can arrive late.
    if (confirmed < 0) return { again: true };
    if (confirmed > this.#unconfirmedBytes) throw new Problem("The brain skipped some of the server's bytes.");
    this.#unconfirmed = [Buffer.concat(this.#unconfirmed).subarray(confirmed)];
    this.#unconfirmedBytes -= confirmed;
    this.#readOffset = offset;
    if (this.#unconfirmedBytes < 2 * MAX_PORT_CHUNK_BYTES) socket.resume();

    if (this.#unconfirmedBytes === 0 && !socket.readableEnded && !socket.destroyed) await this.#news("read");
    if (offset !== this.#readOffset) return { again: true };
    if (this.#unconfirmedBytes > 0)
      return { data: Buffer.concat(this.#unconfirmed, Math.min(this.#unconfirmedBytes, MAX_PORT_CHUNK_BYTES)) };
    if (socket.readableEnded) return {};
    if (socket.destroyed) throw new Problem("The task's server broke the connection.");
    return { again: true };
  }

  async write({ offset, data, end }: PortWrite): Promise<{ again?: boolean }> {
    const socket = this.#socket;
    if (socket.writableNeedDrain) await this.#news("write");
    if (offset < this.#writeOffset) return {};
    if (offset > this.#writeOffset || data.length > MAX_PORT_CHUNK_BYTES)
      throw new Problem("The brain sent bytes out of order, or too many at once.");
    if (socket.writableNeedDrain) return { again: true };
    // A server that has stopped reading may still have an answer on its way, which a failure here would cut off.
    if (!socket.writable && data.length > 0 && socket.readableEnded && this.#unconfirmedBytes === 0)
      throw new Problem("The task's server has closed the connection.");
    this.#writeOffset += data.length;
    if (socket.writable && data.length > 0) socket.write(data);
    if (socket.writable && end) socket.end();
    return {};
  }

  close(): void {
    clearTimeout(this.#expiry);
    this.#socket.destroy();
  }

  #news(side: Side): Promise<void> {
    this.#waiting[side]?.();
    return new Promise((resolve) => {
      const finish = () => {
        clearTimeout(timer);
        delete this.#waiting[side];
        resolve();
      };
      const timer = setTimeout(finish, PORT_WAIT_MS);
      this.#waiting[side] = finish;
    });
  }
}
