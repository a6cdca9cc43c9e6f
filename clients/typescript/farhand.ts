/** The entry point of `farhand/client`. Exports need explicit types, because the build uses isolated declarations. */
import type { Client } from "./client.ts";
import { FarhandError, NeedsOwner } from "./errors.ts";
import { followFeed } from "./feed.ts";
import { findEndpointFor } from "./find-brain.ts";
import { EXIT_NO_CODE, readOutput, untilEnded } from "./jobs.ts";
import { connect } from "./node-transport.ts";
import { Approvals, Files, listAll, pathTo, Tasks } from "./resources.ts";
import type {
  FarhandOptions,
  FeedOptions,
  FollowOptions,
  LiveEntry,
  RunOptions,
  RunResult,
  SendOptions,
  WaitOptions,
  WorkEvent,
  WorkResult,
} from "./types.ts";
import type { FeedEntry, JobView, MachineView, MessageView, ReceiptView } from "./views.ts";
import { followWork } from "./work.ts";

export { FarhandError, NeedsOwner, Unreachable } from "./errors.ts";
export type * from "./types.ts";
export type * from "./views.ts";

/** A client for one brain. It holds a connection only during a call, so there is nothing to close. */
export class Farhand {
  /** The low-level client, for routes that have no method here. */
  readonly api: Client;
  readonly tasks: Tasks;
  readonly approvals: Approvals;
  readonly files: Files;

  constructor(options: FarhandOptions = {}) {
    this.api = connect({ ...findEndpointFor(options), timeZone: options.timeZone });
    this.tasks = new Tasks(this.api);
    this.approvals = new Approvals(this.api);
    this.files = new Files(this.api);
  }

  /**
   * Sends a message, and returns the agent's replies once the work ends. Throws `NeedsOwner` if it waits for the owner.
   */
  async ask(text: string, options: SendOptions & FollowOptions = {}): Promise<string[]> {
    const result = await this.wait(await this.send(text, options), options);
    if (result.outcome === "needs_owner") throw new NeedsOwner(result);
    return result.replies;
  }

  /** Resolves once the message is stored. Pass the receipt to `wait` or `follow`, in this process or a later one. */
  async send(text: string, options: SendOptions = {}): Promise<ReceiptView> {
    const { thread, folder, cwd, machine, attachments, idempotencyKey, signal } = options;
    const message = { text, thread, folder, cwd, machine, attachments };
    const receipt = await this.api.post<ReceiptView>("/v1/messages", message, { idempotencyKey, signal });
    if (receipt.refusal) throw new FarhandError(receipt.refusal);
    return receipt;
  }

  /** Yields the events of the message's thread, and then an `end` event. Leaving early doesn't stop the work. */
  follow(receipt: ReceiptView, options: FollowOptions = {}): AsyncIterableIterator<WorkEvent> {
    return followWork(this.api, receipt, options);
  }

  /** Waits until the message's work has ended or needs the owner, and says which. */
  async wait(receipt: ReceiptView, options: FollowOptions = {}): Promise<WorkResult> {
    for await (const event of this.follow(receipt, options)) {
      if (event.type !== "end") continue;
      const { type: _, ...result } = event;
      return result;
    }
    throw new FarhandError("The work's events ended with no result.");
  }

  /** Runs a shell line on a machine, with no model. It waits while the machine is offline. `signal` stops the command. */
  async run(machine: string, command: string, options: RunOptions = {}): Promise<RunResult> {
    const { cwd, secrets, pty, profile, timeout, idempotencyKey, signal } = options;
    signal?.throwIfAborted();
    // Don't pass `signal` to this request: we need the job's id from its answer in order to stop the job.
    const order = { machine, command, cwd, secrets, pty, profile, timeout };
    const { id } = await this.api.post<JobView>("/v1/jobs", order, { idempotencyKey });
    try {
      let output = "";
      for await (const text of this.output(id, options)) {
        output += text;
        options.onOutput?.(text);
      }
      const job = await untilEnded(this.api, id, options);
      return { exitCode: job.exitCode ?? EXIT_NO_CODE, output, job };
    } catch (error) {
      if (signal?.aborted) await this.api.post(`/v1/jobs/${id}/stop`);
      throw error;
    }
  }

  /** A job's output as text, from its start until the job ends. */
  async *output(job: string, options: WaitOptions = {}): AsyncIterableIterator<string> {
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    for await (const { data, dropped } of readOutput(this.api, job, options)) {
      const mark = dropped > 0 ? `${decoder.decode()}\n[${dropped} bytes dropped]\n` : "";
      const text = mark + decoder.decode(data, { stream: true });
      if (text) yield text;
    }
    const rest = decoder.decode();
    if (rest) yield rest;
  }

  /** Everything that happens, each entry once and in order, across restarts of the brain. The first entry is `start`. */
  feed(options?: WaitOptions & { after?: number | undefined }): AsyncIterableIterator<FeedEntry>;
  feed(options: FeedOptions): AsyncIterableIterator<LiveEntry>;
  feed(options: FeedOptions = {}): AsyncIterableIterator<LiveEntry> {
    return followFeed(this.api, { ...options, mustConnect: true });
  }

  /** A conversation, oldest first. `last` keeps only that many of the newest, up to 1,000. */
  async messages(thread: string = "main", { last }: { last?: number } = {}): Promise<MessageView[]> {
    return listAll(this.api, `${pathTo("threads", thread)}/messages`, { last });
  }

  machines(): Promise<MachineView[]> {
    return this.api.list("/v1/machines");
  }
}
