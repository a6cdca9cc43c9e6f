/** Following the work that one message causes. */
import type { Client } from "./client.ts";
import { followFeed } from "./feed.ts";
import { patiently, sleep } from "./patience.ts";
import type { FollowOptions, WorkEvent, WorkResult } from "./types.ts";
import type { FeedEntry, ProgressView, ReceiptView, TaskView } from "./views.ts";

const POLL_MS = 250;
const QUIET_POLL_MS = 2000;
/**
 * Default waits for the owner. A question returns at once, since it is for the sender to answer. An approval is
 * answered elsewhere, and a machine may be reconnecting, so those get a minute.
 */
const OWNER_WAIT_MS = { answer: 0, approval: 60_000, machine: 60_000 };

/**
 * Sleeps until the next poll. Work that is only waiting may do so all night, so it is polled less often until the feed
 * moves. Anything that ends such a wait appears in the feed.
 */
export async function untilNextLook(last: ProgressView | undefined, seen: () => number, signal?: AbortSignal) {
  const isQuiet = () => (last?.waitsFor || last?.resting) && seen() <= last.cursor;
  const start = performance.now();
  do await sleep(POLL_MS, signal);
  while (isQuiet() && performance.now() - start < QUIET_POLL_MS);
}

/**
 * Waits until a message's work has ended or stalled, and the feed has delivered all its replies. `seen` returns the
 * feed's current cursor.
 */
export async function untilAnswered(
  client: Client,
  id: string,
  seen: () => number,
  { signal, patienceMs, ownerWaitMs, onRest }: FollowOptions,
): Promise<ProgressView> {
  const look = () => client.get<ProgressView>(`/v1/messages/${encodeURIComponent(id)}`, { signal });
  const told = new Set<string>();
  let wait = { need: undefined as ProgressView["waitsFor"], since: 0 };
  let progress: ProgressView | undefined;
  for (;;) {
    await untilNextLook(progress, seen, signal);
    // No `onLost` here: the code that follows the feed already reports an unreachable brain.
    progress = await patiently(look, { signal, patienceMs });
    const { state, cursor, waitsFor: need, resting = [] } = progress;
    for (const task of resting.filter((task) => !told.has(task))) {
      told.add(task);
      onRest?.(task);
    }
    if (need !== wait.need) wait = { need, since: performance.now() };
    const hasWaited = need && performance.now() - wait.since >= (ownerWaitMs ?? OWNER_WAIT_MS[need]);
    if (state === "working" && !hasWaited) continue;
    if (seen() < cursor) await sleep(POLL_MS, signal);
    if (seen() >= cursor) return progress;
  }
}

export async function* followWork(
  client: Client,
  { id, thread, cursor }: ReceiptView,
  options: FollowOptions,
): AsyncGenerator<WorkEvent, void> {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  const concerns = concernOf(thread);
  const replies: string[] = [];
  let seen = cursor;
  const answered = untilAnswered(client, id, () => seen, { ...options, signal });
  const end = () => stop.abort();
  answered.then(end, end);
  try {
    for await (const entry of followFeed(client, { ...options, after: cursor, signal })) {
      if (!("cursor" in entry)) continue;
      if (concerns(entry)) {
        if (entry.type === "message") replies.push(entry.text);
        yield entry;
      }
      seen = entry.cursor;
    }
  } finally {
    end();
  }
  const progress = await answered;
  const tasks: TaskView[] = [];
  for (const task of progress.tasks)
    tasks.push(await patiently(() => client.get<TaskView>(`/v1/tasks/${task}`, { signal: options.signal }), options));
  yield { type: "end", ...outcomeOf(progress, tasks), replies, tasks };
}

function concernOf(thread: string): (entry: FeedEntry) => boolean {
  const tasks = new Set<string>();
  return (entry) => {
    if (entry.type === "message") return entry.thread === thread && entry.from === "agent";
    if (entry.type === "job") return tasks.has(entry.scope) && !entry.chore;
    if (entry.type === "approval") return tasks.has(entry.scope);
    if (entry.type !== "task") return entry.type === "gap" || entry.type === "machine";
    if (entry.thread === thread || entry.followers?.includes(thread)) tasks.add(entry.id);
    return tasks.has(entry.id);
  };
}

function outcomeOf(
  { state, waitsFor, outcome }: ProgressView,
  tasks: TaskView[],
): Pick<WorkResult, "outcome" | "waitsFor"> {
  if (state !== "settled") return { outcome: "needs_owner", waitsFor: waitsFor ?? "paused" };
  const states = [outcome, ...tasks.map((task) => task.state)];
  return { outcome: states.includes("failed") ? "failed" : states.includes("cancelled") ? "cancelled" : "done" };
}
