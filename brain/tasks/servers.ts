/** The background commands that a Worker leaves running when it is done, so that the owner can try its work. */
import { MINUTE_MS } from "../../common/time.ts";
import { openJobs, stopJob } from "../machines/jobs.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row, Trust } from "../store/tables.ts";
import { changeFolder, getFolder } from "./folder-record.ts";

export const MAX_SERVING_MINUTES = 24 * 60;
/** Each server takes one of the machine's slots for commands. There are 16, unless its policy says otherwise. */
const MAX_LEFT_ON_A_MACHINE = 6;

const commandsOf = (db: Db, taskId: string) => openJobs(db).where("scope", "=", taskId).where("kind", "=", "command");

/** The background commands of an open task that could be left running, oldest first. */
export async function serversOf(db: Db, taskId: string): Promise<string[]> {
  const background = db
    .selectFrom("awaitedJobs")
    .select("jobId")
    .where("taskId", "=", taskId)
    .where("background", "=", 1);
  const found = await commandsOf(db, taskId).where("cancel", "is", null).where("id", "in", background).execute();
  return found.map(({ id }) => id).reverse();
}

type Leaver = Pick<Row<"tasks">, "id" | "machineId" | "trust">;

/**
 * How many commands the task may leave running, and the other tasks' commands that could be stopped to make room,
 * newest first. The owner's commands are never stopped for an outsider's.
 */
export async function roomForServers({ db, now }: Tx, { machineId, trust }: Leaver) {
  async function leftBy(trusts: Trust[]) {
    const serving = db.selectFrom("folders").innerJoin("tasks", "tasks.id", "taskId").select("taskId");
    const scopes = serving.where("servesUntil", ">", now).where("tasks.trust", "in", trusts);
    const commands = openJobs(db).select("scope").where("machineId", "=", machineId).where("kind", "=", "command");
    return commands.where("scope", "in", scopes).execute();
  }
  if (trust === "owner") return { places: MAX_LEFT_ON_A_MACHINE, others: await leftBy(["owner", "outsider"]) };
  const places = Math.max(0, MAX_LEFT_ON_A_MACHINE - (await leftBy(["owner"])).length);
  return { places, others: await leftBy(["outsider"]) };
}

/**
 * Call this just before the task ends. Returns the jobs to leave running. Stops earlier tasks' servers to make room.
 */
export async function leaveServers(tx: Tx, task: Leaver, minutes: number): Promise<string[]> {
  const { places, others } = await roomForServers(tx, task);
  const own = places > 0 ? (await serversOf(tx.db, task.id)).slice(-places) : [];
  if (own.length === 0) return [];
  for (const { scope } of others.slice(places - own.length)) await stopServers(tx, scope);
  await changeFolder(tx, task.id, { servesUntil: tx.now + minutes * MINUTE_MS });
  return own;
}

/** Returns whether the task had left any servers. `servesUntil` is cleared only once they have ended. */
export async function stopServers(tx: Tx, taskId: string): Promise<boolean> {
  const { servesUntil } = await getFolder(tx.db, taskId);
  if (servesUntil === null) return false;
  await changeFolder(tx, taskId, { servesUntil: Math.min(servesUntil, tx.now) });
  for (const { id } of await commandsOf(tx.db, taskId).where("cancel", "is", null).execute()) await stopJob(tx, id);
  return true;
}
