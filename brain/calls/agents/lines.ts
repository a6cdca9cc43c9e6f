/** Cuts an agent's output into lines as its pieces arrive. */

export const MAX_LINE_BYTES = 8 * 1024 * 1024;
/** Of a line that is too long. It is enough to show which message that was. */
const KEPT_BYTES = 1000;

export interface Line {
  text: string;
  /** Only its start is here, because it is too long or the machine has dropped a part of it. */
  isCut: boolean;
}

export class Lines {
  /** The offset after the last whole line. Reading can begin again from there. */
  settled: number;
  /** The offset of the next byte to read. */
  next: number;
  #parts: Buffer[] = [];
  #isCut = false;

  constructor(offset: number) {
    this.settled = offset;
    this.next = offset;
  }

  push(offset: number, data: Uint8Array): Line[] {
    const lines: Line[] = [];
    if (offset > this.next) this.#cut();
    for (let start = 0; start < data.length; ) {
      const end = data.indexOf(0x0a, start) + 1 || data.length;
      if (!this.#isCut) this.#parts.push(Buffer.from(data.subarray(start, end)));
      if (offset + end - this.settled > MAX_LINE_BYTES) this.#cut();
      start = end;
      if (data[end - 1] !== 0x0a) continue;
      const text = Buffer.concat(this.#parts.splice(0))
        .toString()
        .replace(/\r?\n$/, "");
      if (text || this.#isCut) lines.push({ text, isCut: this.#isCut });
      this.#isCut = false;
      this.settled = offset + end;
    }
    this.next = offset + data.length;
    return lines;
  }

  #cut(): void {
    if (!this.#isCut) this.#parts = [Buffer.from(Buffer.concat(this.#parts).subarray(0, KEPT_BYTES))];
    this.#isCut = true;
  }
}
