/** A2A's methods. Each gives one result, or a stream of them. */
import { sleepUnless } from "../../../common/time.ts";
import { checked } from "../../store/checked.ts";
import { nextHint } from "../../store/next-hint.ts";
import { Outage } from "../../store/outage.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Caller } from "../auth/tokens.ts";
import type { ApiContext } from "../http/route.ts";
import { RpcError } from "./errors.ts";
import { ListRequest, SendRequest, TaskRequest } from "./requests.ts";
import { cancelServedTask, currentTask, keyOf, listServedTasks, takeMessage } from "./served-tasks.ts";
import { hasEnded, type ServedTask } from "./status.ts";
import { artifactsOf, roomFor, statusView, taskView } from "./views.ts";

/** A waiting request looks at every news of the feed, but within these bounds. Work can also end with no news. */
const LOOK_MS = { least: 200, most: 1000 };
const MAX_WAITING = 50;

export interface Call extends ApiContext {
  caller: Caller;
  params: unknown;
  /** Of the A2A endpoint. */
  url: string;
  /** Aborts once the request is over, answered or not. */
  signal: AbortSignal;
}

type Answer = { result: object } | { stream: AsyncIterable<object> };

export function answer(method: string, call: Call): Promise<Answer> {
  switch (method) {
    case "SendMessage":
      return send(call, false);
    case "SendStreamingMessage":
      return send(call, true);
    case "GetTask":
      return get(call);
    case "ListTasks":
      return list(call);
    case "CancelTask":
      return cancel(call);
    case "SubscribeToTask":
      return subscribe(call);
    case "GetExtendedAgentCard":
      throw new RpcError("UNSUPPORTED_OPERATION", "There is no extended card.");
    case "CreateTaskPushNotificationConfig":
    case "GetTaskPushNotificationConfig":
    case "ListTaskPushNotificationConfigs":
    case "DeleteTaskPushNotificationConfig":
      throw noPush();
    default:
      throw new RpcError("METHOD_NOT_FOUND", `A2A 1.0 has no method "${method}".`);
  }
}

const noPush = () => new RpcError("PUSH_NOTIFICATION_NOT_SUPPORTED", "Use SubscribeToTask or GetTask instead.");

const whole = ({ store, url }: Call, task: ServedTask, history?: number) =>
  taskView(store.db, task, roomFor(url), { history, artifacts: true });

const needsTheClient = (task: ServedTask) => hasEnded(task) || task.state === "INPUT_REQUIRED";

async function send(call: Call, streams: boolean): Promise<Answer> {
  const { store, caller } = call;
  const { message, configuration = {} } = checked(SendRequest, call.params, "params");
  if (configuration.taskPushNotificationConfig) throw noPush();
  const blocks = !streams && !configuration.returnImmediately;
  if (streams || blocks) takePlace(call);
  const trouble = await store.trouble();
  if (trouble) throw new Outage(trouble);
  let task = await currentTask(store, caller, await store.transact((tx) => takeMessage(tx, call, message)));
  if (streams) return { stream: events(call, task, needsTheClient, configuration.historyLength) };
  while (blocks && !needsTheClient(task) && !call.signal.aborted) task = await nextLook(call, task);
  return { result: { task: await whole(call, task, configuration.historyLength) } };
}

async function get(call: Call): Promise<Answer> {
  const { id, historyLength } = checked(TaskRequest, call.params, "params");
  return { result: await whole(call, await currentTask(call.store, call.caller, id), historyLength) };
}

async function list({ store, caller, params, url }: Call): Promise<Answer> {
  const request = checked(ListRequest, params ?? {}, "params");
  const page = await listServedTasks(store, caller, request);
  const shown = { history: request.historyLength, artifacts: request.includeArtifacts ?? false };
  const room = roomFor(url);
  const tasks = [];
  for (const task of page.tasks) tasks.push(await taskView(store.db, task, room, shown));
  return { result: { ...page, tasks } };
}

async function cancel(call: Call): Promise<Answer> {
  const { id } = checked(TaskRequest, call.params, "params");
  return { result: await whole(call, await call.store.transact((tx) => cancelServedTask(tx, call.caller, id))) };
}

async function subscribe(call: Call): Promise<Answer> {
  const { id } = checked(TaskRequest, call.params, "params");
  const task = await currentTask(call.store, call.caller, id);
  if (hasEnded(task)) throw new RpcError("UNSUPPORTED_OPERATION", `The task ${id} has ended. Use GetTask.`);
  takePlace(call);
  return { stream: events(call, task, hasEnded) };
}

async function* events(call: Call, first: ServedTask, isLast: (task: ServedTask) => boolean, history?: number) {
  const ids = { taskId: first.id, contextId: first.contextId };
  const opening = await whole(call, first, history);
  const sent = new Set(opening.artifacts?.map(({ artifactId }) => artifactId));
  yield { task: opening };
  for (let task = first; !isLast(task) && !call.signal.aborted; ) {
    const before = task;
    task = await nextLook(call, task);
    for (const artifact of await artifactsOf(call.store.db, task, roomFor(call.url), sent)) {
      sent.add(artifact.artifactId);
      yield { artifactUpdate: { ...ids, artifact, lastChunk: true } };
    }
    if (task.state !== before.state || task.note !== before.note)
      yield { statusUpdate: { ...ids, status: statusView(task) } };
  }
}

async function nextLook({ store, caller, signal }: Call, { id }: ServedTask): Promise<ServedTask> {
  await Promise.all([nextHint(store, "feed", LOOK_MS.most, signal), sleepUnless(signal, LOOK_MS.least)]);
  return currentTask(store, caller, id);
}

/** By caller, the requests that wait or stream in this process. */
const waiting = new Map<string, number>();

function takePlace({ caller, signal }: Call): void {
  if (signal.aborted) return;
  const key = keyOf(caller);
  const count = () => waiting.get(key) ?? 0;
  if (count() >= MAX_WAITING)
    throw new Rejection("too_many", `A token may have ${MAX_WAITING} requests that wait or stream. Close some.`);
  waiting.set(key, count() + 1);
  signal.addEventListener("abort", () => (count() > 1 ? waiting.set(key, count() - 1) : waiting.delete(key)));
}
