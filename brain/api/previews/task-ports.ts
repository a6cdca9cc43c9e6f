/** Lists a task's ports and connects to them, from any replica. */
import type { ListeningPort } from "../../../common/gen/farhand/v1/port_pb.ts";
import { isPort, MAX_LISTED_PORTS, PORT_PATIENCE_MS } from "../../../common/ports.ts";
import { visibleLine } from "../../../common/visible.ts";
import { openJobs } from "../../machines/jobs.ts";
import { getMachine, infoOf, type Machine } from "../../machines/machines.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import type { PortAsk } from "../../machines/port-requests.ts";
import { relayedFetcher } from "../../machines/relayed-fetches.ts";
import { nextHint } from "../../store/next-hint.ts";
import { outageOf } from "../../store/outage.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Store } from "../../store/store.ts";
import { getTask, type Task } from "../../tasks/tasks.ts";
import { PortStream } from "./port-stream.ts";

/** How long a new connection waits for a machine that has just gone offline. It is enough for a reconnection. */
const OPEN_PATIENCE_MS = 10_000;
const RETRY_MS = 500;
const MAX_REFUSAL_LENGTH = 500;

export interface Links {
  store: Store;
  fetchers: Map<string, Fetcher>;
}

export interface TaskPorts {
  ports: Pick<ListeningPort, "port" | "jobId" | "refusal">[];
  /** Why the ports can't be listed. `isLasting` means that the problem won't go away by itself. */
  obstacle?: { text: string; isLasting: boolean };
}

/** The machine is asked only while the task has a command running. */
export async function listPorts(links: Links, task: Task, signal: AbortSignal): Promise<TaskPorts> {
  const { db } = links.store;
  const machine = await getMachine(db, task.machineId);
  const commands = openJobs(db).where("scope", "=", task.id).where("kind", "=", "command");
  const isRunning = (await commands.where("state", "=", "running").executeTakeFirst()) !== undefined;
  const lasting = lastingObstacle(machine);
  if (lasting) return { ports: [], obstacle: { text: lasting, isLasting: true } };
  if (!isRunning) return { ports: [] };
  const reply = await askOnce(links, machine.id, { scope: task.id, ask: { case: "list", value: true } }, signal);
  if (!reply || reply.refusal)
    return { ports: [], obstacle: { text: reply ? shown(reply.refusal) : offline(machine), isLasting: false } };
  const ports = reply.ports.filter(({ port }) => isPort(port)).slice(0, MAX_LISTED_PORTS);
  return { ports: ports.map(({ port, jobId, refusal }) => ({ port, jobId: shown(jobId), refusal: shown(refusal) })) };
}

/** The stream emits "connect", or fails with a Rejection that says why there is no connection. */
export function connectToPort(links: Links, taskId: string, port: number): PortStream {
  return new PortStream(async (closed) => {
    const { db, now } = links.store;
    const machine = await getMachine(db, (await getTask(db, taskId)).machineId);
    const lasting = lastingObstacle(machine);
    if (lasting) throw new Rejection("conflict", lasting);
    const patienceMs = OPEN_PATIENCE_MS - (machine.linkId ? 0 : now() - machine.presenceAt);
    const opening: PortAsk = { scope: taskId, ask: { case: "open", value: port } };
    const { connectionId } = await askPatiently(links, machine, opening, closed, patienceMs);
    return (ask, signal) => askPatiently(links, machine, { connectionId, ask }, signal, PORT_PATIENCE_MS);
  });
}

/** Repeats the request after each reconnection, until the machine has been offline for `patienceMs`. */
async function askPatiently(links: Links, machine: Machine, request: PortAsk, signal: AbortSignal, patienceMs: number) {
  let awaySince: number | undefined;
  for (;;) {
    const reply = await askOnce(links, machine.id, request, signal);
    if (reply?.refusal) throw new Rejection("conflict", shown(reply.refusal));
    if (reply) return reply;
    awaySince ??= performance.now();
    if (signal.aborted || performance.now() - awaySince >= patienceMs)
      throw new Rejection("conflict", offline(machine));
    await nextHint(links.store, `presence:${machine.id}`, RETRY_MS, signal);
  }
}

/** Returns undefined if the machine is offline, its link drops, or the database is unavailable. */
async function askOnce({ store, fetchers }: Links, machineId: string, request: PortAsk, signal: AbortSignal) {
  const own = fetchers.get(machineId);
  if (own) return own.ports.ask(request);
  try {
    return await (await relayedFetcher(store, machineId, signal))?.askForPort(request);
  } catch (error) {
    if (outageOf(error)) return undefined;
    throw error;
  }
}

function lastingObstacle(machine: Machine): string | undefined {
  if (machine.revokedAt !== null) return `The task's machine, ${machine.name}, was revoked.`;
  const { servesPorts, platform } = infoOf(machine);
  // Nothing is known of a machine that has never linked.
  if (servesPorts || !platform) return undefined;
  return `The daemon on ${machine.name} is too old to forward ports. Upgrade Farhand there, and restart the daemon.`;
}

const offline = ({ name }: Machine) => `The task's machine, ${name}, is offline.`;

const shown = (fromMachine: string) => visibleLine(fromMachine.slice(0, MAX_REFUSAL_LENGTH));
