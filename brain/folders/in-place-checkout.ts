import { awaitedJobsOf } from "../calls/open-calls.ts";
import { isWithin, pathsLike, spelledLike } from "../machines/machine-paths.ts";
import { setSessionState } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder, getFolder } from "../tasks/folder-record.ts";

/**
 * Moves a task that works in place to a subfolder, or to a clone of a repository. Its Worker is paused until the new
 * folder is ready. `withoutUndo` asks for the owner's permission to change files that are too large for a checkpoint.
 */
export async function changePlace(tx: Tx, taskId: string, name: string, withoutUndo: boolean): Promise<void> {
  const { kind, path, top, inPlace } = await getFolder(tx.db, taskId);
  const { isAbsolute, resolve } = pathsLike(top);
  const asked = isAbsolute(name) || name.startsWith("~") ? spelledLike(top, name) : `${path}/${name}`;
  const isInside = !asked.startsWith("~") && isWithin(resolve(asked), top);
  if (kind !== "plain" && !(inPlace && isInside))
    throw new Rejection("conflict", "Your folder is settled. Other repositories need other tasks.");
  // A running command could keep writing to the old folder after its checkpoint is gone.
  const running = (await awaitedJobsOf(tx.db, taskId)).find((job) => job.kind === "command" && !job.stopping);
  if (running) throw new Rejection("conflict", `${running.jobId} is still running. Wait for it or stop it first.`);
  const record = JSON.stringify({ isMoving: true, withoutUndo });
  await changeFolder(tx, taskId, { asked, state: "unprepared", inPlace: record });
  await setSessionState(tx, taskId, "paused");
}
