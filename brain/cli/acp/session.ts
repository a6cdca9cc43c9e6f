/** The turns of one conversation: a prompt, the wait for its work, and its cancellation. */
import { type ContentBlock, RequestError, type StopReason } from "@agentclientprotocol/sdk";
import { randomKey } from "../../../clients/typescript/client.ts";
import { FarhandError, Unreachable } from "../../../clients/typescript/errors.ts";
import { patiently, sleep } from "../../../clients/typescript/patience.ts";
import type { WaitOptions } from "../../../clients/typescript/types.ts";
import { untilNextLook } from "../../../clients/typescript/work.ts";
import type { ProgressView, ReceiptView } from "../../../common/api/views.ts";
import { literal } from "../../../common/literal.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { placeOf } from "../client/place.ts";
import { commandIn } from "./commands.ts";
import type { Conversation } from "./conversation.ts";
import { warn } from "./editor.ts";
import { type Message, readPrompt } from "./prompt.ts";

const POLL_MS = 250;
/** How long a prompt waits for a brain that is away before it is given up, unsent. */
const SEND_PATIENCE_MS = 60_000;
/** How long a turn lasts while its work only waits. A machine may be reconnecting, and a background job may never end. */
const TURN_WAIT_MS = { nothing: Infinity, approval: Infinity, answer: 0, machine: 60_000, job: 2000 };
/** How long the editor is kept waiting while the tasks of a cancelled turn are stopped. */
const CANCEL_WAIT_MS = 5000;

const LOST = "Can't reach the brain. Waiting for it to come back. If it isn't running, start it with `farhand up`.";

export class Session {
  readonly conversation: Conversation;
  readonly #cwd: string;
  #turn: AbortController | undefined;
  /** Ends the watch for tasks that a cancelled message may still start. */
  #sweep = new AbortController();
  #hasWarnedOfFolder = false;

  constructor(conversation: Conversation, cwd: string) {
    this.conversation = conversation;
    this.#cwd = cwd;
  }

  cancel(): void {
    this.#turn?.abort();
  }

  async prompt(blocks: ContentBlock[]): Promise<StopReason> {
    if (this.#turn) throw RequestError.invalidRequest(undefined, "this conversation's last turn hasn't ended.");
    const message = readPrompt(blocks, this.#cwd);
    const turn = new AbortController();
    const { signal } = turn;
    const { conversation } = this;
    this.#turn = turn;
    conversation.isInTurn = true;
    conversation.notePrompt(message.text);
    const cancelled = new Promise<void>((resolve) => signal.addEventListener("abort", () => resolve()));
    const over = new AbortController();
    const running = AbortSignal.any([signal, over.signal]);
    // An editor may add the open file to any prompt, so a command is looked for in the text alone.
    const command = commandIn(blocks.map((block) => (block.type === "text" ? block.text : "")).join(" "));
    const sending = command ? undefined : this.#send(message, running);
    try {
      const work = sending ? sending.then((receipt) => this.#untilEnd(receipt, running)) : this.#run(command, running);
      await Promise.race([work, cancelled, conversation.follow()]).catch((error) => {
        if (!signal.aborted) throw error;
      });
      if (signal.aborted && sending) await this.#stopWork(sending);
      return signal.aborted ? "cancelled" : "end_turn";
    } finally {
      over.abort();
      this.#turn = undefined;
      conversation.isInTurn = false;
      conversation.watch.offerAllChanges();
    }
  }

  async #run(command: ReturnType<typeof commandIn>, signal: AbortSignal): Promise<void> {
    const { conversation } = this;
    const { farhand, watch } = conversation;
    const tasks = await patiently(() => conversation.tasks(), {
      signal,
      patienceMs: SEND_PATIENCE_MS,
      onLost: this.#sayLost,
    });
    const answer = await command?.({ farhand, watch, tasks, signal }).catch((error) => {
      const isRefusal = error instanceof Problem && !(error instanceof Unreachable);
      return isRefusal ? messageOf(error) : Promise.reject(error);
    });
    if (answer) await conversation.sayOnce(answer);
  }

  /** Once the message's request has left, `signal` no longer cuts it, because its receipt is needed to stop the work. */
  async #send({ text, attachments: files }: Message, signal: AbortSignal): Promise<ReceiptView> {
    const { farhand, thread } = this.conversation;
    const patience = { signal, patienceMs: SEND_PATIENCE_MS, onLost: this.#sayLost };
    const place = await patiently(() => this.#place(), patience);
    const attachments: string[] = [];
    for (const { name, bytes } of files)
      attachments.push(await patiently(() => farhand.files.upload(name, bytes), patience));
    signal.throwIfAborted();
    // The Router may give one task for this message and a cancelled one together, and that task must live.
    this.#sweep.abort();
    const options = { idempotencyKey: randomKey() };
    return patiently(
      () => farhand.api.post("/v1/messages", { text, thread, attachments, ...place }, options),
      patience,
    );
  }

  async #place(): Promise<object> {
    const { farhand, editor } = this.conversation;
    try {
      return await placeOf(farhand.api, this.#cwd);
    } catch (error) {
      // An outsider's token can't name a folder.
      if (error instanceof FarhandError && error.status === 403) return {};
      if (error instanceof FarhandError || !(error instanceof Problem)) throw error;
      const remedy = "To let them, run `farhand-daemon workspace add DIR` for it on its machine.";
      if (!this.#hasWarnedOfFolder)
        await editor.say(`${literal(this.#cwd)} is in no machine's workspace, so tasks can't work in it. ${remedy}`);
      this.#hasWarnedOfFolder = true;
      return { cwd: this.#cwd };
    }
  }

  #progress({ id }: ReceiptView, options: WaitOptions = {}): Promise<ProgressView> {
    return patiently(() => this.conversation.farhand.api.get(`/v1/messages/${id}`, options), options);
  }

  #sayLost = () => void this.conversation.editor.say(LOST);

  /** Waits until the work has ended, or until it is the user's turn. An approval is answered within the turn. */
  async #untilEnd(receipt: ReceiptView, signal: AbortSignal): Promise<void> {
    const { watch, editor } = this.conversation;
    let wait = { what: "", since: 0 };
    let progress: ProgressView | undefined;
    for (;;) {
      await untilNextLook(progress, () => this.conversation.seen, signal);
      progress = await this.#progress(receipt, { signal, onLost: this.#sayLost });
      const { state, cursor, waitsFor, tasks, resting = [] } = progress;
      const isStill = (id: string) => resting.includes(id) || watch.viewOf(id)?.endedAt;
      const what = waitsFor ?? (resting.length > 0 && tasks.every(isStill) ? "job" : "nothing");
      if (what !== wait.what) wait = { what, since: performance.now() };
      if (state === "working" && performance.now() - wait.since < TURN_WAIT_MS[what]) continue;
      if (this.conversation.seen < cursor) await sleep(POLL_MS, signal);
      if (this.conversation.seen < cursor) continue;

      for (const id of tasks) await watch.catchUp(id, signal);
      watch.offerAllChanges();
      await watch.idle();
      if (state === "working" && what !== "answer")
        await editor.say(
          `The work waits for ${what === "job" ? "a background job" : "its machine"}, and goes on by itself. \`/stop\` ends it.`,
        );
      return;
    }
  }

  /** The Router may still be reading the message, so the tasks that it starts later are stopped too. */
  async #stopWork(sending: Promise<ReceiptView>): Promise<void> {
    const { farhand, editor } = this.conversation;
    const sweep = new AbortController();
    const stopped = new Set<string>();
    const stopTasks = async (receipt: ReceiptView) => {
      const { state, tasks } = await this.#progress(receipt);
      for (const id of tasks.filter((id) => !stopped.has(id))) {
        const { endedAt } = await patiently(() => farhand.tasks.get(id));
        if (!endedAt) await patiently(() => farhand.tasks.stop(id));
        stopped.add(id);
      }
      return state;
    };
    const keepStopping = async (receipt: ReceiptView) => {
      do await sleep(POLL_MS, sweep.signal);
      while ((await stopTasks(receipt)) === "working");
    };
    this.#sweep = sweep;
    const first = sending.then(
      async (receipt) => {
        if ((await stopTasks(receipt)) === "working") keepStopping(receipt).catch(warn);
      },
      // The message wasn't sent, so there is nothing to stop.
      () => {},
    );
    const trouble = await Promise.race([
      first.catch(messageOf),
      sleep(CANCEL_WAIT_MS).then(() => "The brain doesn't answer. It is asked again while the editor stays open."),
    ]);
    if (trouble) await editor.say(`The work has not been stopped. ${trouble}`);
  }
}
