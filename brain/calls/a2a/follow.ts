/** One round for a remote task: send its next message, or cancel it, or ask how it stands. A crash may cut any round short. */
import { literal } from "../../../common/literal.ts";
import { messageOf } from "../../../common/problem.ts";
import { DAY_MS, MINUTE_MS } from "../../../common/time.ts";
import type { Store, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { changeRemoteTask, findRemoteTask, type RemoteTask, unsentMessages } from "../../tasks/remote-tasks.ts";
import { alertOwner } from "../../threads/notices.ts";
import type { RemoteAgent } from "./agents.ts";
import { hearMessage, hearTask, nameOf, stopFollowing } from "./answers.ts";
import { type Client, connect, Listed, NotTaken, Refused, Sent, TheirTask } from "./client.ts";

const LOOK_MS = { least: 500, most: 30_000 };
const WARN_AFTER_MS = MINUTE_MS;
const GIVE_UP_AFTER_MS = DAY_MS;
const FOLLOWED_DAYS = 7;
const MAY_GO_ON = "It may still be running there.";

type Unsent = Row<"remoteMessages">;
/** What a round has learnt, applied to the task as it is by then. */
type Change = (tx: Tx, task: RemoteTask) => Promise<unknown>;

interface Round {
  store: Store;
  client: Client;
  task: RemoteTask;
  stop: AbortSignal;
}

/** So that asking how a task stands is one request. A card is read again before each message, and after a failure. */
const clients = new WeakMap<RemoteAgent, Client>();

export async function follow(
  store: Store,
  agent: RemoteAgent | undefined,
  id: string,
  stop: AbortSignal,
): Promise<void> {
  // Read together, because a task with no message and no id of the agent's is taken for one that was never sent.
  const { task, message } = await store.transact(async ({ db }) => ({
    task: await findRemoteTask(db, id),
    message: (await unsentMessages(db, id))[0],
  }));
  if (!task || task.state === "ended") return;
  const change = await act(store, agent, task, message, stop).catch((error) => error as Error);
  if (stop.aborted) return;
  await store.transact(async (tx) => {
    const now = await findRemoteTask(tx.db, id);
    if (!now || now.state === "ended" || now.theirTaskId !== task.theirTaskId) return;
    if (typeof change !== "function") return afterFailure(tx, now, change);
    await changeRemoteTask(tx, id, { failingSince: null, warned: 0 });
    await change(tx, now);
    const hasMore = (await unsentMessages(tx.db, id)).length > 0 || now.state !== task.state;
    await changeRemoteTask(tx, id, { dueAt: hasMore ? tx.now : nextLook(tx.now, now.askedAt) });
  });
}

/** The longer it has taken, the less often it is asked. */
const nextLook = (now: number, since: number) =>
  now + Math.round(Math.min(Math.max((now - since) / 10, LOOK_MS.least), LOOK_MS.most));

const ending =
  (why: string, outcome?: RemoteTask["outcome"]): Change =>
  (tx, task) =>
    stopFollowing(tx, task, why, outcome);

async function act(
  store: Store,
  agent: RemoteAgent | undefined,
  task: RemoteTask,
  message: Unsent | undefined,
  stop: AbortSignal,
): Promise<Change> {
  if (!message && !task.theirTaskId) return ending("was cancelled before it was sent.", "cancelled");
  if (!agent) return ending("is no longer followed, because farhand.toml doesn't list that agent.");
  if (store.now() - task.askedAt > FOLLOWED_DAYS * DAY_MS)
    return ending(`is no longer followed, after ${FOLLOWED_DAYS} days. ${MAY_GO_ON}`);
  try {
    const client = (!message && clients.get(agent)) || (await connect(agent, stop));
    clients.set(agent, client);
    const round = { store, client, task, stop };
    if (message) return await (message.begun ? recover(round, message) : send(round, message));
    return await (task.state === "cancelling" ? cancel(round) : look(round));
  } catch (error) {
    clients.delete(agent);
    throw error;
  }
}

async function look({ client, task, stop }: Round): Promise<Change> {
  const theirs = await client.call("GetTask", { id: task.theirTaskId, historyLength: 1 }, TheirTask, stop);
  return (tx, now) => hearTask(tx, now, theirs);
}

/** An agent may take its time to stop, and is then asked again. One that refuses may have just finished. */
async function cancel(round: Round): Promise<Change> {
  const { client, task, stop } = round;
  try {
    const theirs = await client.call("CancelTask", { id: task.theirTaskId }, TheirTask, stop);
    return (tx, now) => hearTask(tx, now, theirs);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const hear = await look(round);
    return async (tx, now) => {
      await hear(tx, now);
      if ((await findRemoteTask(tx.db, now.id))?.state === "ended") return;
      await goOnUnchanged(tx, now, `was not cancelled: ${causeOf(error)}.`);
    };
  }
}

async function send({ store, client, task, stop }: Round, unsent: Unsent): Promise<Change> {
  const mark = (from: 0 | 1, begun: 0 | 1) =>
    store.transact(({ db }) =>
      db
        .updateTable("remoteMessages")
        .set({ begun })
        .where("messageId", "=", unsent.messageId)
        .where("begun", "=", from)
        .returning("id")
        .executeTakeFirst(),
    );
  // Marked first, so that an attempt that a crash cuts short is known to be uncertain.
  if (!(await mark(unsent.begun, 1))) return async () => {};
  const message = {
    ...{ messageId: unsent.messageId, role: "ROLE_USER", parts: [{ text: unsent.text }] },
    ...{ taskId: task.theirTaskId ?? undefined, contextId: task.theirContextId ?? undefined },
  };
  try {
    const sent = await client.call("SendMessage", { message, configuration: { returnImmediately: true } }, Sent, stop);
    return settled(unsent, (tx, now) =>
      "task" in sent ? hearTask(tx, now, sent.task) : hearMessage(tx, now, sent.message),
    );
  } catch (error) {
    if (error instanceof NotTaken) await mark(1, unsent.begun);
    if (!(error instanceof Refused)) throw error;
    const verb = error.isUncertain || unsent.begun ? "may not have got" : "didn't take";
    return undelivered(unsent, `${verb} your message: ${causeOf(error)}.`);
  }
}

/** For a message whose answer was lost. Most agents would take a second copy for a new message, so it is looked for instead. */
async function recover(round: Round, unsent: Unsent): Promise<Change> {
  const { client, task, stop } = round;
  if (client.takesMessagesOnce) return send(round, unsent);
  const recent = { contextId: task.theirContextId ?? undefined, pageSize: 100, historyLength: 100 };
  const candidates = await (task.theirTaskId
    ? client.call("GetTask", { id: task.theirTaskId, historyLength: 100 }, TheirTask, stop).then((one) => [one])
    : client.call("ListTasks", recent, Listed, stop).then(({ tasks }) => tasks)
  ).catch((error) => (error instanceof Refused ? [] : Promise.reject(error)));
  const found = candidates.find(({ history }) => history.some(({ messageId }) => messageId === unsent.messageId));
  // A list has no artifacts, so the task itself is read in the next round.
  if (found)
    return settled(unsent, (tx, { id }) =>
      changeRemoteTask(tx, id, { theirTaskId: found.id, theirContextId: found.contextId ?? null }),
    );
  return undelivered(unsent, "may not have got your message, since no answer came. It was not sent again.");
}

/** Applies `change` unless another replica has dealt with the message meanwhile. */
const settled =
  ({ messageId }: Unsent, change: Change): Change =>
  async (tx, task) => {
    const row = tx.db.deleteFrom("remoteMessages").where("messageId", "=", messageId);
    if (await row.returning("id").executeTakeFirst()) await change(tx, task);
  };

/** A task that the agent has is still followed. */
const undelivered = (unsent: Unsent, why: string) =>
  settled(unsent, (tx, task) => {
    if (!task.theirTaskId) return stopFollowing(tx, task, why);
    const isCancelling = task.state === "cancelling";
    return isCancelling ? alertOwner(tx, task.threadId, `${nameOf(task)} ${why}`) : goOnUnchanged(tx, task, why);
  });

/** The agent didn't take a message or a cancel. So a question of its own still stands, and is told again. */
async function goOnUnchanged(tx: Tx, task: RemoteTask, why: string): Promise<void> {
  await changeRemoteTask(tx, task.id, { state: "working", told: "" });
  await alertOwner(tx, task.threadId, `${nameOf(task)} ${why}`);
}

/** It may hold the agent's words. */
const causeOf = (error: unknown) => literal(messageOf(error).slice(0, 600));

async function afterFailure(tx: Tx, task: RemoteTask, error: unknown): Promise<void> {
  const failingSince = task.failingSince ?? tx.now;
  if (error instanceof Refused || tx.now - failingSince > GIVE_UP_AFTER_MS) {
    const mayRun = task.theirTaskId || (await unsentMessages(tx.db, task.id)).some(({ begun }) => begun);
    const cause = causeOf(error);
    return stopFollowing(
      tx,
      task,
      mayRun ? `is no longer followed: ${cause}. ${MAY_GO_ON}` : `was not sent: ${cause}.`,
    );
  }
  const warns = !task.warned && tx.now - failingSince >= WARN_AFTER_MS;
  if (warns)
    await alertOwner(tx, task.threadId, `${nameOf(task)} is waiting: ${causeOf(error)}. I'll keep trying for a day.`);
  await changeRemoteTask(tx, task.id, {
    failingSince,
    warned: warns ? 1 : task.warned,
    dueAt: nextLook(tx.now, failingSince),
  });
}
