import type { Role, StepFailure, TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { infoOf, listMachines } from "../../machines/machines.ts";
import type { Model } from "../../models/model.ts";
import { append, rest, wake } from "../../sessions/sessions.ts";
import type { Tx } from "../../store/store.ts";
import { answerThread, closeItems, type InboxItem, readInbox } from "../../triggers/inbox.ts";
import { post } from "../../triggers/outbox.ts";
import { DIRECT_CHANNEL } from "../../triggers/threads.ts";
import { cancel } from "./cancel.ts";
import { delegate } from "./delegate.ts";
import { machines } from "./machines.ts";
import { ROUTER_PROMPT } from "./prompt.ts";
import { reply } from "./reply.ts";
import { steer } from "./steer.ts";
import { taskLines, tasks } from "./tasks.ts";

const MACHINES_IN_FACTS = 20;

export function routerRole(model: Model): Role {
  return {
    prompt: ROUTER_PROMPT,
    tools: [delegate, steer, cancel, reply, tasks, machines],
    model,
    async facts(db, _session, now) {
      const presence = (await listMachines(db)).map(
        (machine) =>
          `${machine.name} (${machine.linkId ? "online" : "offline"}${infoOf(machine).paused ? ", paused" : ""})`,
      );
      const more = presence.length > MACHINES_IN_FACTS ? " and more" : "";
      return {
        time: `Time: ${new Date(now).toISOString().slice(0, 16)}Z`,
        machines: `Machines: ${presence.slice(0, MACHINES_IN_FACTS).join(", ") || "none paired"}${more}`,
        tasks: `Open tasks: ${(await taskLines(db, "open")).join("; ") || "none"}`,
      };
    },
    afterTurn,
    onFailure,
  };
}

const directThreads = (items: InboxItem[]) => [
  ...new Set(items.filter(({ channel }) => channel === DIRECT_CHANNEL).map(({ threadId }) => threadId)),
];

/** The Router sleeps once it has answered all that it has read, or has had its chance to. */
async function afterTurn(turn: Turn, { text, calls, continues, remindedAfter }: TurnEnding): Promise<void> {
  const { tx, session, read } = turn;
  if (continues) return;
  const items = await readInbox(tx.db, read);
  const unanswered = items.filter(({ answered }) => !answered);
  if (calls > 0) return unanswered.length > 0 ? wake(tx, session) : closeItems(tx, items);

  const waiting = directThreads(unanswered);
  const [thread, ...others] = waiting.length > 0 ? waiting : directThreads(items);
  if (text && thread && others.length === 0) {
    await answerThread(tx, thread, text, read);
  } else if (
    waiting.length > 0 &&
    remindedAfter === undefined &&
    (text || (await ignored(turn, unanswered)).length > 0)
  ) {
    const reminder = `[Nothing was posted. Use reply for each thread that is waiting: ${waiting.join(", ")}.]`;
    await append(tx, session, { kind: "input", source: "reminder", text: reminder }, "waking");
    return;
  } else {
    for (const silent of await ignored(turn, unanswered))
      await post(tx, silent, "The model gave no answer to that. Try asking again.");
  }
  await closeItems(tx, await readInbox(tx.db, read));
}

/** The direct threads in which a message has had no answer and touched no task. */
async function ignored({ tx }: Turn, unanswered: InboxItem[]): Promise<string[]> {
  const items: InboxItem[] = [];
  for (const item of unanswered) {
    if (!item.triggerId) continue;
    const task = await tx.db
      .selectFrom("taskTriggers")
      .select("taskId")
      .where("triggerId", "=", item.triggerId)
      .executeTakeFirst();
    if (!task) items.push(item);
  }
  return directThreads(items);
}

/** Reports don't wait for a model that is failing: they are posted as they are. Messages are kept for it. */
async function onFailure(tx: Tx, session: string, { cause, final }: StepFailure): Promise<void> {
  const items = await readInbox(tx.db);
  const kept = items.filter(({ triggerId, answered }) => triggerId && !answered);
  await closeItems(
    tx,
    items.filter((item) => !kept.includes(item)),
  );

  const outlook = final
    ? "Your message is kept, and I'll try it again with your next one or after a restart."
    : "I'll keep trying.";
  for (const thread of directThreads(kept.filter(({ warned }) => final || !warned))) {
    await post(tx, thread, `I can't answer yet. ${cause}\n${outlook}`);
  }
  await tx.db.updateTable("inbox").set({ warned: 1 }).execute();
  if (final || kept.length === 0) await rest(tx, session);
}
