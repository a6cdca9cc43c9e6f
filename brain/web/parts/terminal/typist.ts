/**
 * Sends typed input to a job. Only one request is in flight at a time, so input arrives in order. Each request has an
 * idempotency key, so input arrives only once.
 */
import { randomKey } from "../../../../clients/typescript/client.ts";
import type { JobView } from "../../../../common/api/views.ts";
import { MAX_TERMINAL_SIZE } from "../../../../common/limits.ts";
import { isRefusal, messageOf, post, send } from "../../data/api.ts";
import { pause } from "./output.ts";

const MAX_UNSENT_BYTES = 512 * 1024;
const PIECE_BYTES = 32 * 1024;
const WAIT_SECONDS = 2;
const SILENCE_MS = 15_000;

export interface Holdup {
  kind: "waiting" | "approval" | "failed";
  text: string;
}

export class Typist {
  readonly #job: JobView;
  readonly #tell: (holdup: Holdup | undefined) => void;
  #unsent: number[] = [];
  #size: { columns: number; rows: number } | undefined;
  #closes = false;
  #isSending = false;
  #isLeft = false;

  /** `tell` is called with the reason when input is held up, and with undefined once it has arrived. */
  constructor(job: JobView, tell: (holdup: Holdup | undefined) => void) {
    this.#job = job;
    this.#tell = tell;
  }

  /** Queues input. Returns false, and drops it, if too much is already waiting. */
  type(keys: string | Uint8Array): boolean {
    const bytes = typeof keys === "string" ? new TextEncoder().encode(keys) : keys;
    if (this.#unsent.length + bytes.length > MAX_UNSENT_BYTES) {
      const text = `That wasn't sent: at most ${MAX_UNSENT_BYTES / 1024} KiB of input can wait. Attach a file instead.`;
      this.#tell({ kind: "failed", text });
      return false;
    }
    for (const byte of bytes) this.#unsent.push(byte);
    void this.#sendAll();
    return true;
  }

  resize(columns: number, rows: number): void {
    this.#size = { columns: Math.min(columns, MAX_TERMINAL_SIZE), rows: Math.min(rows, MAX_TERMINAL_SIZE) };
    void this.#sendAll();
  }

  endInput(): void {
    this.#closes = true;
    void this.#sendAll();
  }

  /** Call when the terminal closes. Input that is held up is then dropped, so that it isn't typed much later. */
  leave(): void {
    this.#isLeft = true;
  }

  async #sendAll(): Promise<void> {
    if (this.#isSending) return;
    this.#isSending = true;
    try {
      while (this.#size || this.#unsent.length > 0 || this.#closes) await this.#sendNext();
    } catch (error) {
      // The rest of a line must not run without its start.
      [this.#unsent, this.#closes] = [[], false];
      this.#tell({ kind: "failed", text: `Your input wasn't delivered. ${messageOf(error)}` });
    }
    this.#isSending = false;
  }

  #sendNext(): Promise<void> {
    const size = this.#size;
    this.#size = undefined;
    if (size) return this.#carry("resize", size);
    const text = btoa(String.fromCharCode(...this.#unsent.splice(0, PIECE_BYTES)));
    const close = this.#closes && this.#unsent.length === 0;
    if (close) this.#closes = false;
    return this.#carry("input", { text, encoding: "base64", close });
  }

  /** Repeats the request, with the same idempotency key, until the machine has answered. */
  async #carry(route: "input" | "resize", fields: object): Promise<void> {
    const { id, machine } = this.#job;
    const options = { idempotencyKey: randomKey(), silenceMs: SILENCE_MS };
    for (;;) {
      const carrier = await send<JobView>(`/jobs/${id}/${route}?wait=${WAIT_SECONDS}`, fields, options).catch(
        (error) => (isRefusal(error) ? Promise.reject(error) : undefined),
      );
      if (carrier?.state === "exited") return this.#tell(undefined);
      if (carrier?.endedAt) throw new Error(carrier.reason ?? `It ended as ${carrier.state}.`);
      // Stop queued input, or the brain would keep it for a day. Input that awaits approval stays, because the owner
      // may have left to approve it.
      if (this.#isLeft && carrier?.state === "queued") await post(`/jobs/${carrier.id}/stop`);
      if (this.#isLeft) throw new Error("The terminal was closed.");
      this.#tell(
        carrier?.state === "awaiting_approval"
          ? { kind: "approval", text: "Each input to this job needs approval. Type whole lines below to need fewer." }
          : { kind: "waiting", text: `Waiting for ${carrier ? machine : "the brain"}. What you type is kept.` },
      );
      if (!carrier) await pause();
    }
  }
}
