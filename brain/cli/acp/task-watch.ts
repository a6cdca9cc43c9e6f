/** Follows the tasks of one conversation, and shows their steps, plans and changes. */
import { withQuery } from "../../../clients/typescript/client.ts";
import type { Farhand } from "../../../clients/typescript/farhand.ts";
import { patiently } from "../../../clients/typescript/patience.ts";
import type { StoryEntry, StoryView } from "../../../common/api/review-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { literal, quoted } from "../../../common/literal.ts";
import { messageOf } from "../../../common/problem.ts";
import { showChanges } from "./changes.ts";
import { type Editor, warn } from "./editor.ts";
import { callUpdate, editsCopy, planEntries, resultUpdate } from "./steps.ts";

interface Watched {
  view?: TaskView;
  /** The story is shown from this time on. Undefined: from the next entry on. */
  since: string | undefined;
  /** The last event of the story that has been read. */
  through?: number;
  /** The tool calls that have no result yet, each with its tool. */
  calls: Map<string, string>;
  /** The `endedAt` for which the changes have been shown. */
  shownEnd?: string | undefined;
  /** The `version` of the changes that the user has seen. */
  reviewed?: string | undefined;
}

export class TaskWatch {
  readonly #farhand: Farhand;
  readonly #editor: Editor;
  readonly #tasks = new Map<string, Watched>();
  #shownPlan = "[]";
  /** Reading the story, one read after the other. */
  #reading: Promise<void> = Promise.resolve();
  /** Reading changes. It may wait for an approval, so nothing else waits for it. */
  #reviewing: Promise<void> = Promise.resolve();

  constructor(farhand: Farhand, editor: Editor) {
    this.#farhand = farhand;
    this.#editor = editor;
  }

  has = (id: string) => this.#tasks.has(id);
  viewOf = (id: string) => this.#tasks.get(id)?.view;
  reviewedVersion = (id: string) => this.#tasks.get(id)?.reviewed;
  /** Resolves once the changes that are known to be ready have been shown. */
  idle = () => this.#reviewing;

  add(id: string, since?: string): void {
    if (!this.#tasks.has(id)) this.#tasks.set(id, { since, calls: new Map() });
  }

  working(): string[] {
    return [...this.#tasks].flatMap(([id, { view }]) => (view?.state === "working" ? [id] : []));
  }

  /** Shows what is new in a task. */
  catchUp(id: string, signal: AbortSignal): Promise<void> {
    this.#reading = this.#reading.then(() => patiently(() => this.#read(id, signal), { signal })).catch(warn);
    return this.#reading;
  }

  async showChanges(task: TaskView): Promise<void> {
    this.add(task.id);
    const review = await this.#farhand.tasks.review(task.id);
    await showChanges(this.#editor, task, review);
    const watched = this.#tasks.get(task.id);
    if (watched) watched.reviewed = review.version;
  }

  offerAllChanges(): void {
    for (const id of this.#tasks.keys()) this.offerChanges(id);
  }

  /** Shows the changes of a task that has ended, once. */
  offerChanges(id: string): void {
    const watched = this.#tasks.get(id);
    const task = watched?.view;
    if (!watched || task?.changes?.review !== "pending" || task.changes.job || watched.shownEnd === task.endedAt)
      return;
    watched.shownEnd = task.endedAt;
    const explain = (error: unknown) =>
      this.#editor.say(
        `The changes of ${quoted(task.title)} can't be shown: ${literal(messageOf(error))} Try \`/diff ${id}\` later.`,
      );
    this.#reviewing = this.#reviewing.then(() => patiently(() => this.showChanges(task))).catch(explain);
  }

  async #read(id: string, signal: AbortSignal): Promise<void> {
    const watched = this.#tasks.get(id);
    if (!watched) return;
    const task = await this.#farhand.tasks.get(id);
    watched.view = task;
    for (let hasLater = true; hasLater; ) {
      const { through: after, since } = watched;
      const story = await this.#farhand.api.get<StoryView>(withQuery(`/v1/tasks/${id}/story`, { after }), { signal });
      // Its folder may have been prepared since the task was read.
      const placed = task.place || story.items.length === 0 ? task : await this.#farhand.tasks.get(id);
      for (const entry of story.items)
        if (after !== undefined || (since && entry.at >= since)) await this.#showStep(placed, watched.calls, entry);
      watched.through = story.through;
      hasLater = story.hasLater;
    }
    if (task.endedAt) {
      for (const call of watched.calls.keys())
        await this.#editor.update(resultUpdate(call, "The task ended first.", true));
      watched.calls.clear();
    }
    await this.#showPlan();
  }

  async #showStep(task: TaskView, calls: Watched["calls"], entry: StoryEntry): Promise<void> {
    if (entry.type === "text") await this.#editor.say(entry.text, "agent_thought_chunk");
    if (entry.type === "report" && entry.status === "progress")
      await this.#editor.say(entry.text, "agent_thought_chunk");
    // A command is shown as its job, which has the output.
    if (entry.type === "call" && entry.tool !== "start") {
      calls.set(`${task.id}-${entry.call}`, entry.tool);
      await this.#editor.update(callUpdate(task, entry));
    }
    if (entry.type !== "result") return;
    const id = `${task.id}-${entry.call}`;
    const tool = calls.get(id);
    if (tool === undefined) return;
    calls.delete(id);
    // A Worker sees its copy under the user's own path, so this result would seem to say that the user's file has changed.
    const text = editsCopy(task, tool) && !entry.isError ? "" : entry.text;
    await this.#editor.update(resultUpdate(id, text, entry.isError));
  }

  /** The editor has room for one plan. It gets those of the open tasks, or else that of the newest task. */
  async #showPlan(): Promise<void> {
    const tasks = [...this.#tasks.values()].flatMap(({ view }) => view ?? []);
    const open = tasks.filter(({ endedAt }) => !endedAt);
    const entries = (open.length > 0 ? open : tasks.slice(-1)).flatMap(({ plan = "" }) => planEntries(plan));
    if (JSON.stringify(entries) === this.#shownPlan) return;
    this.#shownPlan = JSON.stringify(entries);
    await this.#editor.update({ sessionUpdate: "plan", entries });
  }
}
