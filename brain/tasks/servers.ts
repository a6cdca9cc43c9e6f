/** The background commands that a Worker leaves running when it is done, so that the owner can try its work. */
import { MINUTE_MS } from "../../common/time.ts";
import { openJobs, stopJob } from "../machines/jobs.ts";
import type { Db, Tx } from "../store/store.ts";
import { changeFolder, getFolder } from "./folder-record.ts";

export const MAX_SERVING_MINUTES = 24 * 60;
/** Each takes one of the machine's places for commands, of which there are 16 unless its policy says otherwise. */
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

/** Call just before the task ends. Returns the jobs that its end must spare. Earlier tasks' servers make room. */
export async function leaveServers(tx: Tx, taskId: string, machineId: string, minutes: number): Promise<string[]> {
  const own = (await serversOf(tx.db, taskId)).slice(-MAX_LEFT_ON_A_MACHINE);
  if (own.length === 0) return [];
  const serving = tx.db.selectFrom("folders").select("taskId").where("servesUntil", ">", tx.now);
  const earlier = openJobs(tx.db).select("scope").where("machineId", "=", machineId).where("scope", "in", serving);
  const others = await earlier.where("kind", "=", "command").execute();
  for (const { scope } of others.slice(MAX_LEFT_ON_A_MACHINE - own.length)) await stopServers(tx, scope);
  await changeFolder(tx, taskId, { servesUntil: tx.now + minutes * MINUTE_MS });
  return own;
}

/** Returns whether the task had left any. `servesUntil` is cleared only once they have ended. */
export async function stopServers(tx: Tx, taskId: string): Promise<boolean> {
  const { servesUntil } = await getFolder(tx.db, taskId);
  if (servesUntil === null) return false;
  await changeFolder(tx, taskId, { servesUntil: Math.min(servesUntil, tx.now) });
  for (const { id } of await commandsOf(tx.db, taskId).where("cancel", "is", null).execute()) await stopJob(tx, id);
  return true;
}
