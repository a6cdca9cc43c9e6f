/** What an ended task changed, and the owner's last word on it. */

import { dirname } from "node:path/posix";
import { counted } from "../../common/amounts.ts";
import { AppliedSchema, Compare_Purpose, type Sealed, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Job } from "../machines/jobs.ts";
import { getMachine } from "../machines/machines.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { branchOf, changeFolder, type Folder, getFolder, holderOf } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";
import { alertOwner } from "../threads/notices.ts";
import { awaitChore, complaintOf, resultOf, startFolderJob, succeeded, WIRE_KINDS } from "./folder-jobs.ts";
import { afterMove, moveInPlace, startMove } from "./in-place.ts";
import { howToUpgrade } from "./upgrade-wait.ts";

/** How long the owner has to change their mind. */
const KEPT_MS = 7 * 24 * 60 * 60_000;
const MAX_NAMED_FILES = 5;

export const VERDICTS = ["accept", "apply", "undo", "discard"] as const;
type Verdict = (typeof VERDICTS)[number];

function compare(tx: Tx, task: Task, { kind, top, clone }: Folder, purpose: Compare_Purpose): Promise<Job> {
  return startFolderJob(tx, task, {
    summary: purpose === Compare_Purpose.SHOW_SEALED ? "Show the task's changes" : "Find the task's changes",
    folder: top,
    // A clone that an earlier release made reads its objects from the original.
    reach: clone || kind === "scratch" ? Reach.OWN_FOLDER_ONLY : Reach.OWN_FOLDER,
    work: { case: "compare", value: { kind: WIRE_KINDS[kind ?? "plain"], purpose } },
  });
}

export async function seal(tx: Tx, task: Task, folder: Folder): Promise<Job> {
  return awaitChore(tx, "seal", await compare(tx, task, folder, Compare_Purpose.SEAL));
}

function sizeInWords({ files, addedLines, removedLines, commits }: Sealed, { kind }: Folder): string {
  const lines = kind === "scratch" ? "" : ` +${addedLines} -${removedLines}`;
  return `${counted(files, "file")}${lines}${commits > 0 ? `, ${counted(commits, "unpushed commit")}` : ""}`;
}

export async function afterSealing(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  const { id, title } = task;
  const sealed = resultOf(SealedSchema, job);
  const { pushed = false, hasFilesBeside = false, reverted: names = [] } = sealed ?? {};
  const changes = sealed ? sizeInWords(sealed, folder) : null;
  const reverted = names.slice(0, MAX_NAMED_FILES).join(", ") + (names.length > MAX_NAMED_FILES ? " and more" : "");
  await changeFolder(tx, id, { changes, reverted, pushed: pushed ? 1 : 0 });
  if (task.endedAt === null) return;
  await changeFolder(tx, id, { state: "sealed" });
  if (sealed && sealed.files + sealed.commits === 0 && !hasFilesBeside)
    return changeFolder(tx, id, { changes: null, removeAt: tx.now });
  if (task.isAhead) return changeFolder(tx, id, { review: "discarded", removeAt: tx.now + KEPT_MS });

  await changeFolder(tx, id, { review: "pending" });
  if (!sealed)
    return tell(
      tx,
      task,
      `Whatever "${title}" changed is kept in ${folder.top}, but couldn't be listed. ${complaintOf(job)}`,
    );
  // The Worker's report covers new files, and nothing of the owner's is at stake.
  if (sealed.onlyAdds) return;
  const where = folder.kind === "clone" ? `in its own clone${pushed ? ", and pushed" : ""}` : `in ${folder.top}`;
  const brings = folder.kind === "clone" && !pushed;
  const verdict = brings && reverted ? "apply" : "accept";
  const notice = [
    `"${title}" has changes ${where}: ${changes}.`,
    reverted && !pushed && `They take out your own uncommitted changes to ${reverted}.`,
    sealed.unsureFiles > 0 && `${sealed.unsureFiles} of them may be your own, and undo asks about those.`,
    hasFilesBeside && `What it left beside its clone, in ${dirname(folder.top)}, isn't among them.`,
    `See them with \`farhand task diff ${id}\`. To ${brings ? `bring them into ${folder.origin}` : "keep them"},`,
    `tell me to ${verdict} them or run \`farhand task ${verdict} ${id}\`. Or say what to change.`,
  ];
  await tell(tx, task, notice.filter(Boolean).join(" "));
}

async function tell(tx: Tx, { id, threadId }: Task, outcome: string): Promise<void> {
  await changeFolder(tx, id, { outcome });
  await alertOwner(tx, threadId, outcome);
}

async function folderWithChanges(tx: Tx, task: Task): Promise<Folder> {
  const folder = await getFolder(tx.db, task.id);
  const { name, revokedAt } = await getMachine(tx.db, task.machineId);
  if (revokedAt !== null) throw new Rejection("conflict", `Its machine, ${name}, was revoked.`);
  if (folder.kind === "plain" && !folder.inPlace && folder.state !== "removed")
    throw new Rejection("conflict", `${task.id} worked in place outside a git repository, so it has no checkpoint.`);
  if (!folder.kind || folder.state === "removed" || folder.chore === "remove")
    throw new Rejection(
      "conflict",
      `${task.id} has no changes${folder.review ? " any more: its folder is gone" : ""}.`,
    );
  return folder;
}

/** The job's output is the diff. */
export async function showDiff(tx: Tx, task: Task): Promise<Job> {
  const folder = await folderWithChanges(tx, task);
  await requireFolderProgram(tx, task);
  const isSealed = folder.state === "sealed" && folder.changes;
  return compare(tx, task, folder, isSealed ? Compare_Purpose.SHOW_SEALED : Compare_Purpose.UNSPECIFIED);
}

async function requireFolderProgram(tx: Tx, { machineId }: Task): Promise<void> {
  const { name, needsUpgrade } = await getMachine(tx.db, machineId);
  if (needsUpgrade) throw new Rejection("conflict", `${howToUpgrade(name)} The task's changes are kept until then.`);
}

/**
 * Returns the job that carries it out, if it takes one. Changes that couldn't be listed are first looked for again.
 * `into` is the new place of a checkout that has moved.
 */
export async function giveVerdict(
  tx: Tx,
  task: Task,
  verdict: Verdict,
  into?: string,
  paths: string[] = [],
): Promise<Job | undefined> {
  if (task.endedAt === null) throw new Rejection("conflict", `${task.id} hasn't ended. Wait for it, or stop it first.`);
  const folder = verdict === "discard" ? await getFolder(tx.db, task.id) : await folderWithChanges(tx, task);
  const { kind, state, inCheckout, pushed } = folder;
  if (verdict !== "discard" && state === "ready") await requireFolderProgram(tx, task);
  const isGone = (await getMachine(tx.db, task.machineId)).revokedAt !== null;
  if ((folder.chore || state === "ready") && !isGone)
    throw new Rejection("conflict", `The machine isn't done with the folder of ${task.id} yet. Try again when it is.`);
  if (!folder.review) throw new Rejection("conflict", `${task.id} has no changes.`);
  if (paths.length > 0 && !folder.inPlace)
    throw new Rejection("invalid", "Only changes that were made in place can be taken one path at a time.");

  if (verdict === "discard") {
    if (inCheckout && !isGone)
      throw new Rejection("conflict", `Its changes are in ${folder.origin}. Undo them first, or accept them.`);
    await changeFolder(tx, task.id, { review: "discarded", removeAt: tx.now + KEPT_MS });
    await tell(tx, task, `The changes of "${task.title}" are discarded. Its folder is deleted in a week.`);
  } else if (verdict === "accept" && (inCheckout || pushed || kind === "scratch")) {
    // A scratch folder's files are nowhere else.
    await changeFolder(tx, task.id, { review: "accepted", removeAt: kind === "scratch" ? null : tx.now + KEPT_MS });
    const where = kind === "scratch" ? `They stay in ${folder.top}.` : inCheckout ? "" : "They were already pushed.";
    await tell(tx, task, `The changes of "${task.title}" are accepted. ${where}`.trim());
  } else if (folder.changes === null) {
    await requireFolderProgram(tx, task);
    return seal(tx, task, folder);
  } else if (verdict === "accept" && folder.reverted) {
    throw new Rejection(
      "conflict",
      `That would take out your own uncommitted changes to ${folder.reverted}. If you mean it, run \`farhand task apply ${task.id}\`.`,
    );
  } else {
    await requireFolderProgram(tx, task);
    if (into) await changeFolder(tx, task.id, { origin: into });
    const what = verdict === "undo" ? "undo" : "apply";
    if (folder.inPlace) return moveInPlace(tx, task, { ...folder, origin: into ?? folder.origin }, what, paths);
    return changeCheckout(tx, task, { ...folder, origin: into ?? folder.origin }, what);
  }
  return undefined;
}

async function changeCheckout(tx: Tx, task: Task, folder: Folder, what: "apply" | "undo"): Promise<Job> {
  const { kind, origin, inCheckout } = folder;
  if (kind === "scratch")
    throw new Rejection("conflict", `It belongs to no repository. Its files are in ${folder.top}.`);
  if ((what === "apply") === (inCheckout === 1))
    throw new Rejection("conflict", `Its changes ${inCheckout ? "are already" : "aren't"} in ${origin}.`);
  const holder = await holderOf(tx.db, task.machineId, origin);
  if (holder) throw new Rejection("conflict", `${holder.id} is changing ${origin}. Try again when it is done.`);
  return startChange(tx, task, folder, what);
}

export async function startChange(tx: Tx, task: Task, folder: Folder, what: "apply" | "undo"): Promise<Job> {
  if (folder.inPlace) return startMove(tx, task, folder, what);
  const value = { undo: what === "undo", branch: branchOf(folder), clone: folder.kind === "clone" ? folder.top : "" };
  const job = await startFolderJob(tx, task, {
    summary: `${what === "apply" ? "Apply" : "Undo"} the task's changes`,
    folder: folder.origin,
    reach: Reach.BOTH,
    work: { case: "apply", value },
  });
  return awaitChore(tx, what, job);
}

function failureInWords(task: Task, { origin, top, kind }: Folder, what: "apply" | "undo", job: Job): string {
  const command = `farhand task ${what} ${task.id}`;
  return [
    `The changes of "${task.title}" couldn't be ${what === "apply" ? "applied to" : "undone in"} ${origin}.`,
    complaintOf(job),
    job.state === "failed" && `If the checkout has moved, run \`${command} --into DIR\`.`,
    job.state !== "failed" &&
      job.state !== "denied" &&
      job.exitCode !== 1 &&
      `It may have stopped halfway. \`${command}\` finishes it.`,
    kind === "clone" && `The task's own files are in ${top}.`,
  ]
    .filter(Boolean)
    .join("\n");
}

function outcomeInWords(task: Task, { origin }: Folder, what: "apply" | "undo", job: Job): string {
  const changes = `The changes of "${task.title}"`;
  if (what === "undo")
    return `${changes} are undone in ${origin}. They are kept until you apply them again, or run \`farhand task discard ${task.id}\`.`;
  const applied = resultOf(AppliedSchema, job);
  const branches = applied?.branches.join(", ") ?? "";
  const commits = applied?.commitsProblem
    ? ` Git wouldn't take its commits, so make your own (${applied.commitsProblem}).`
    : branches && ` Its commits are on ${branches}.`;
  return `${changes} are in ${origin}, uncommitted.${commits} For a week, or until you send the task back, \`farhand task undo ${task.id}\` takes them out.`;
}

export async function afterChanging(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  if (folder.inPlace) return afterMove(tx, task, folder, job, KEPT_MS);
  const what = folder.chore === "apply" ? "apply" : "undo";
  const applied = { inCheckout: 1, review: "accepted", removeAt: tx.now + KEPT_MS } as const;
  const undone = { inCheckout: 0, review: "pending", removeAt: null } as const;
  if (succeeded(job)) await changeFolder(tx, task.id, what === "apply" ? applied : undone);
  // The task may have been sent back meanwhile.
  if (task.endedAt === null) await changeFolder(tx, task.id, { review: null, removeAt: null });
  await tell(tx, task, (succeeded(job) ? outcomeInWords : failureInWords)(task, folder, what, job));
}
