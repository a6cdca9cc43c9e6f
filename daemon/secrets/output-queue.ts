/**
 * Output that waits to be masked. None of it may pass unmasked, so if too much arrives, the middle is dropped. The
 * spool would drop that part too, because it keeps only the first 24 MiB and the last 32 MiB.
 */
const HEAD_BYTES = 25 * 2 ** 20;
const TAIL_BYTES = 33 * 2 ** 20;

export class OutputQueue {
  bytes = 0;
  #head: Buffer[] = [];
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #dropped = 0;

  push(data: Uint8Array): void {
    const isHead = this.bytes < HEAD_BYTES;
    // The caller reuses its buffer.
    (isHead ? this.#head : this.#tail).push(Buffer.from(data));
    this.bytes += data.length;
    if (!isHead) this.#tailBytes += data.length;
    while (this.#tailBytes > TAIL_BYTES) {
      const length = this.#tail.shift()?.length ?? 0;
      this.#tailBytes -= length;
      this.#dropped += length;
    }
  }

  /** Empties the queue. */
  take(): Buffer[] {
    const [head, tail] = [this.#head, this.#tail];
    if (this.#dropped > 0) {
      // A cut inside a line could leave a part of a value, which no mask would match.
      const [before = Buffer.alloc(0), after = Buffer.alloc(0)] = [head.pop(), tail.shift()];
      const kept = [
        before.subarray(0, before.lastIndexOf("\n") + 1),
        after.subarray(after.indexOf("\n") + 1 || after.length),
      ];
      const count = this.#dropped + before.length + after.length - Buffer.concat(kept).length;
      head.push(
        ...kept.toSpliced(1, 0, Buffer.from(`[${count} bytes came too fast to be masked, and are left out]\n`)),
      );
    }
    [this.#head, this.#tail, this.bytes, this.#tailBytes, this.#dropped] = [[], [], 0, 0, 0];
    return head.concat(tail);
  }
}
