import { Problem } from "../../common/problem.ts";

const MAX_LINE_BYTES = 8 * 1024 * 1024;
const MAX_WAIT_MINUTES = 10;

interface Waiter {
  mark: string;
  settle(reply: Buffer | Problem): void;
}

/** Finds, in one command's output, the lines that its input jobs wait for. Buffers nothing while no job waits. */
export class Replies {
  readonly #waiters = new Set<Waiter>();
  #line: Buffer[] = [];
  #lineBytes = 0;

  next(mark: string): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const late = () => waiter.settle(new Problem(`The command gave no reply in ${MAX_WAIT_MINUTES} minutes.`));
      const timer = setTimeout(late, MAX_WAIT_MINUTES * 60_000);
      const waiter: Waiter = {
        mark,
        settle: (reply) => {
          clearTimeout(timer);
          this.#waiters.delete(waiter);
          if (this.#waiters.size === 0) this.#takeLine();
          if (reply instanceof Problem) reject(reply);
          else resolve(reply);
        },
      };
      this.#waiters.add(waiter);
    });
  }

  push(data: Uint8Array): void {
    for (let start = 0; start < data.length && this.#waiters.size > 0; ) {
      const end = data.indexOf(0x0a, start) + 1 || data.length;
      this.#line.push(Buffer.from(data.subarray(start, end)));
      this.#lineBytes += end - start;
      start = end;
      if (this.#lineBytes > MAX_LINE_BYTES) this.fail(`The reply is over ${MAX_LINE_BYTES / 2 ** 20} MiB.`);
      if (data[end - 1] !== 0x0a) continue;
      const line = this.#takeLine();
      for (const waiter of this.#waiters) if (line.includes(waiter.mark)) waiter.settle(line);
    }
  }

  fail(why: string): void {
    for (const waiter of this.#waiters) waiter.settle(new Problem(why));
  }

  #takeLine(): Buffer {
    this.#lineBytes = 0;
    return Buffer.concat(this.#line.splice(0));
  }
}
