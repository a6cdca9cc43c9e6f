/** Shows one thread in the editor as it goes on, between turns too. */
import { withQuery } from "../../../clients/typescript/client.ts";
import type { Farhand } from "../../../clients/typescript/farhand.ts";
import { followFeed } from "../../../clients/typescript/feed.ts";
import { patiently, sleep } from "../../../clients/typescript/patience.ts";
import type { FeedEntry } from "../../../common/api/feed-views.ts";
import type { JobView, MessageView, TaskView } from "../../../common/api/views.ts";
import { ApprovalCalls } from "./approval-calls.ts";
import { type Editor, warn } from "./editor.ts";
import { JobCalls } from "./job-calls.ts";
import { TaskWatch } from "./task-watch.ts";

/** The feed has no entry for a step that starts no job, such as a web search. */
const STORY_POLL_MS = 1500;
const MAX_TASKS = 100;
const REPLAYED_TASKS = 5;
const REPLAYED_JOBS_PER_TASK = 20;
const MAX_ECHOES = 20;

export class Conversation {
  readonly farhand: Farhand;
  readonly editor: Editor;
  readonly thread: string;
  readonly watch: TaskWatch;
  /** The feed has been shown up to this cursor. */
  seen: number;
  /** The editor waits for the end of a turn. */
  isInTurn = false;
  readonly #jobs: JobCalls;
  readonly #approvals: ApprovalCalls;
  /** Texts that the editor has shown already, and that the feed may still bring. */
  #echoes: string[] = [];
  #lastReply = "";
  #stop = new AbortController();
  #following: Promise<void> | undefined;

  constructor(farhand: Farhand, editor: Editor, thread: string, cursor: number) {
    this.farhand = farhand;
    this.editor = editor;
    this.thread = thread;
    this.seen = cursor;
    this.watch = new TaskWatch(farhand, editor);
    this.#jobs = new JobCalls(farhand.api, editor);
    this.#approvals = new ApprovalCalls(farhand, editor);
  }

  /** Newest first. */
  tasks(): Promise<TaskView[]> {
    return this.farhand.api.list(withQuery("/v1/tasks", { thread: this.thread, limit: MAX_TASKS }));
  }

  /** The editor shows the user's prompt by itself. */
  notePrompt(text: string): void {
    this.editor.notePrompt();
    this.#lastReply = "";
    this.#expectEcho("user", text.replaceAll("\0", "\ufffd"));
  }

  /** A verdict's outcome is both a command's answer and a post in the thread. Only the first to come is shown. */
  async sayOnce(text: string): Promise<void> {
    if (text === this.#lastReply) return;
    this.#expectEcho("agent", text);
    await this.editor.say(text);
  }

  #expectEcho(from: MessageView["from"], text: string): void {
    this.#echoes = [...this.#echoes, `${from} ${text}`].slice(-MAX_ECHOES);
  }

  /** Takes up the thread's latest tasks, and all that are open or await review. */
  async resume(): Promise<TaskView[]> {
    const isCurrent = (task: TaskView) => !task.endedAt || task.changes?.review === "pending";
    const tasks = (await this.tasks()).filter((task, index) => index < REPLAYED_TASKS || isCurrent(task)).reverse();
    for (const { id } of tasks) {
      this.watch.add(id);
      await this.watch.catchUp(id, this.#stop.signal);
    }
    return tasks;
  }

  /** Resumes, and shows earlier messages with the latest commands between them. */
  async replay(messages: MessageView[]): Promise<void> {
    const { signal } = this.#stop;
    const tasks = await this.resume();
    const past: (MessageView | (JobView & { at: string }))[] = [...messages];
    for (const { id } of tasks) {
      const path = withQuery("/v1/jobs", { task: id, limit: REPLAYED_JOBS_PER_TASK });
      for (const job of await this.farhand.api.list<JobView>(path).catch(() => []))
        if (isCommand(job)) past.push({ ...job, at: job.createdAt });
    }
    for (const item of past.sort((one, other) => one.at.localeCompare(other.at))) {
      if ("id" in item) await this.#jobs.show(item, signal);
      else await this.editor.say(withFiles(item), item.from === "user" ? "user_message_chunk" : "agent_message_chunk");
    }
  }

  /** Shows the approvals and changes that wait for the user, without waiting for any machine. */
  async showWaiting(): Promise<void> {
    const { signal } = this.#stop;
    this.watch.offerAllChanges();
    for (const { id, scope } of await patiently(() => this.farhand.approvals.list(), { signal }))
      if (this.watch.has(scope)) await this.#approvals.open(id, signal);
  }

  /** Follows the feed from where it was left. Rejects if the brain refuses it, and can then be called again. */
  follow(): Promise<void> {
    if (!this.#following) {
      this.#following = this.#follow(this.#stop.signal).finally(() => {
        this.#stop.abort();
        this.#stop = new AbortController();
        this.#following = undefined;
      });
      this.#following.catch(warn);
    }
    return this.#following;
  }

  /** Stops following. The work goes on. */
  leave(): void {
    if (this.#following) this.#stop.abort();
  }

  async #follow(signal: AbortSignal): Promise<void> {
    this.#pollStories(signal).catch(warn);
    const options = { after: this.seen, partial: this.thread, signal, patienceMs: Infinity };
    for await (const entry of followFeed(this.farhand.api, options)) {
      if (entry.type === "partial") await this.editor.showDraft(entry.text);
      if (!("cursor" in entry)) continue;
      await this.#show(entry, signal).catch(warn);
      this.seen = entry.cursor;
    }
  }

  async #pollStories(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(STORY_POLL_MS, signal);
      for (const id of this.watch.working()) await this.watch.catchUp(id, signal);
    }
  }

  async #show(entry: FeedEntry, signal: AbortSignal): Promise<void> {
    const { watch, editor, thread } = this;
    switch (entry.type) {
      case "message": {
        if (entry.thread !== thread) return;
        const echo = this.#echoes.indexOf(`${entry.from} ${entry.text}`);
        if (echo >= 0) return void this.#echoes.splice(echo, 1);
        if (entry.from === "user") return editor.say(entry.text, "user_message_chunk");
        this.#lastReply = entry.text;
        return editor.showReply(entry.text);
      }
      case "task":
        if (entry.thread === thread || entry.followers?.includes(thread)) watch.add(entry.id, entry.at);
        if (!watch.has(entry.id)) return;
        await watch.catchUp(entry.id, signal);
        return this.#offerBetweenTurns(entry.id);
      case "job":
        if (!watch.has(entry.scope)) return;
        if (entry.state !== "running") await watch.catchUp(entry.scope, signal);
        return isCommand(entry) ? this.#jobs.show(entry, signal) : this.#offerBetweenTurns(entry.scope);
      case "approval":
        if (!watch.has(entry.scope)) return;
        return entry.state === "open" ? this.#approvals.open(entry.id, signal) : this.#approvals.settle(entry.id);
      case "gap":
        return editor.say("Some of what happened meanwhile can't be shown. Open this conversation again to see it.");
      default:
        return;
    }
  }

  /** A turn shows changes at its end, below the replies. */
  #offerBetweenTurns(task: string): void {
    if (!this.isInTurn) this.watch.offerChanges(task);
  }
}

const isCommand = ({ kind, chore }: { kind: string; chore?: boolean | undefined }) => kind === "command" && !chore;

const withFiles = ({ text, files = [] }: MessageView) =>
  [text, ...files.map(({ name }) => `[File: ${name}]`)].filter(Boolean).join("\n\n");
