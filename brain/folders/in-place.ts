/** Undo and apply for a task that worked in the owner's own folder, with a checkpoint of its files. */

import { counted } from "../../common/amounts.ts";
import {
  type InPlaceMoved,
  type InPlaceMoved_Files,
  InPlaceMovedSchema,
} from "../../common/gen/farhand/v1/in_place_pb.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { literal, literalLines, quoted } from "../../common/literal.ts";
import type { Job } from "../machines/jobs.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder, type Folder, holderOf, inPlaceOf } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";
import { alertOwner } from "../threads/notices.ts";
import { awaitChore, complaintOf, resultOf, startFolderJob } from "./folder-jobs.ts";

type Direction = "apply" | "undo";

/**
 * If `paths` is empty, an undo reverts every change that is certainly the task's, and an apply restores every reverted
 * change.
 */
export async function moveInPlace(tx: Tx, task: Task, folder: Folder, what: Direction, paths: string[]): Promise<Job> {
  const holder = await holderOf(tx.db, task.machineId, folder.origin);
  if (holder) throw new Rejection("conflict", `${holder.id} is changing ${folder.origin}. Try again when it is done.`);
  const inPlace = JSON.stringify({ paths, hasHeldFiles: inPlaceOf(folder)?.hasHeldFiles });
  await changeFolder(tx, task.id, { inPlace });
  return startMove(tx, task, { ...folder, inPlace }, what);
}

export async function startMove(tx: Tx, task: Task, folder: Folder, what: Direction): Promise<Job> {
  const job = await startFolderJob(tx, task, {
    summary: `${what === "apply" ? "Apply" : "Undo"} the task's changes`,
    folder: folder.origin,
    reach: Reach.BOTH,
    work: { case: "inPlaceMove", value: { undo: what === "undo", paths: inPlaceOf(folder)?.paths ?? [] } },
  });
  return awaitChore(tx, what, job);
}

/** `keptMs` is how long an accepted task's checkpoint is kept. */
export async function afterMove(tx: Tx, task: Task, folder: Folder, job: Job, keptMs: number): Promise<void> {
  const what = folder.chore === "apply" ? "apply" : "undo";
  const result = resultOf(InPlaceMovedSchema, job);
  // The task may have been sent back meanwhile.
  if (result && task.endedAt !== null) {
    const isWhole = what === "apply" && result.filesOut === 0;
    await changeFolder(tx, task.id, {
      ...(isWhole && { inPlace: "{}" }),
      inCheckout: result.filesIn > 0 || result.filesOut === 0 ? 1 : 0,
      ...(isWhole ? { review: "accepted", removeAt: tx.now + keptMs } : { review: "pending", removeAt: null }),
    });
  }
  const outcome = result
    ? outcomeInWords(task, folder, what, result)
    : `The changes of ${quoted(task.title)} couldn't be ${what === "apply" ? "applied to" : "undone in"} ${literal(folder.origin)}.\n${literalLines(complaintOf(job))}`;
  await changeFolder(tx, task.id, { outcome });
  await alertOwner(tx, task.threadId, outcome);
}

function outcomeInWords({ id, title }: Task, { origin }: Folder, what: Direction, result: InPlaceMoved): string {
  const { moved, unsure, conflicting, failed, inForce, stillHeld, filesOut } = result;
  const [undo, done] = [`farhand task undo ${id}`, what === "undo" ? "undone" : "applied again"];
  const paragraph = (files: InPlaceMoved_Files | undefined, title: string, advice: string) => {
    if (!files?.count) return false;
    const rest = files.count - files.names.length;
    const more = rest > 0 ? [`  and ${rest} more, which \`farhand task diff ${id} --stat\` lists`] : [];
    return [title, ...files.names.map((name) => `  ${literal(name)}`), ...more, advice].join("\n");
  };
  const paragraphs = [
    moved?.count
      ? `The changes of ${quoted(title)} to ${counted(moved.count, "file")} are ${done} in ${literal(origin)}.`
      : inForce?.count || stillHeld?.count
        ? `The changes of ${quoted(title)} are accepted.`
        : `No change of ${quoted(title)} was ${done} in ${literal(origin)}.`,
    paragraph(
      unsure,
      "These changed while its commands ran, or you edited them too, so they were left as they are:",
      `Should any be undone? Name them: \`${undo} PATH...\`. \`${undo} .\` takes them all.`,
    ),
    paragraph(
      conflicting,
      "These conflict with your later edits, so they were left as they are:",
      what === "undo"
        ? `\`${undo} PATH\` takes one back to the checkpoint, with your edits too.`
        : "Take your edits out of them, and apply again.",
    ),
    paragraph(
      inForce,
      "These were held for your review, and are now in force:",
      `\`farhand task diff ${id}\` shows them.`,
    ),
    paragraph(
      stillHeld,
      "These are still held:",
      "Read them, and then run `farhand-daemon put-back PATH` on the machine.",
    ),
    paragraph(failed, "These couldn't be written:", `Mend the cause, and run \`farhand task ${what} ${id}\` again.`),
    what === "undo" && filesOut > 0 && `\`farhand task apply ${id}\` brings back what was taken out.`,
  ];
  return paragraphs.filter(Boolean).join("\n");
}
