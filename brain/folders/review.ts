/** What an ended task changed, and the owner's last word on it. */

import { dirname } from "node:path/posix";
import { counted } from "../../common/amounts.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Job } from "../machines/jobs.ts";
import { getMachine } from "../machines/machines.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { branchOf, changeFolder, type Folder, getFolder, holderOf } from "../tasks/folder-record.ts";
import { presetOf } from "../tasks/presets.ts";
import type { Task } from "../tasks/tasks.ts";
import { alertOwner } from "../threads/notices.ts";
import { awaitChore, complaintOf, complaintOrGap, runScript, saidBy, scriptNamed } from "./chores.ts";

/** How long the owner has to change their mind. */
const KEPT_MS = 7 * 24 * 60 * 60_000;

export const VERDICTS = ["accept", "apply", "undo", "discard"] as const;
type Verdict = (typeof VERDICTS)[number];

function findChanges(tx: Tx, task: Task, { kind, top }: Folder, what: "show" | "seal"): Promise<Job> {
  const given = { kind: kind ?? "", what };
  // Git may run what the task has put in its clone's settings, so this gets no more than the task had.
  const { profile } = presetOf(task);
  return runScript(tx, task, {
    summary: "Find the task's changes",
    text: scriptNamed("changes"),
    folder: top,
    given,
    profile,
  });
}

export async function seal(tx: Tx, task: Task, folder: Folder): Promise<Job> {
  return awaitChore(tx, "seal", await findChanges(tx, task, folder, "seal"));
}

export async function afterSealing(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  const { id, title } = task;
  const { one } = saidBy(job);
  const count = (key: string) => Number(one(key));
  const [files, commits, beside, reverted] = [count("files"), count("commits"), count("beside"), one("reverted")];
  const complaint = complaintOrGap(job);
  const sizes = [
    `${counted(files, "file")} ${one("lines")}`.trim(),
    commits > 0 && counted(commits, "unpushed commit"),
  ];
  const changes = complaint ? null : sizes.filter(Boolean).join(", ");
  const pushed = !complaint && count("made") > 0 && commits + count("uncommitted") === 0;
  await changeFolder(tx, id, { changes, reverted, pushed: pushed ? 1 : 0 });
  if (task.endedAt === null) return;
  await changeFolder(tx, id, { state: "sealed" });
  if (!complaint && files + commits + beside === 0) return changeFolder(tx, id, { changes: null, removeAt: tx.now });
  if (task.isAhead) return changeFolder(tx, id, { review: "discarded", removeAt: tx.now + KEPT_MS });

  await changeFolder(tx, id, { review: "pending" });
  if (complaint)
    return tell(tx, task, `Whatever "${title}" changed is kept in ${folder.top}, but couldn't be listed. ${complaint}`);
  const where = folder.kind === "clone" ? `in its own clone${pushed ? ", and pushed" : ""}` : `in ${folder.top}`;
  const brings = folder.kind === "clone" && !pushed;
  const verdict = brings && reverted ? "apply" : "accept";
  const notice = [
    `"${title}" has changes ${where}: ${changes}.`,
    reverted && !pushed && `They take out your own uncommitted changes to ${reverted}.`,
    beside > 0 && `What it left beside its clone, in ${dirname(folder.top)}, isn't among them.`,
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
  if (folder.kind === "plain")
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
  if (folder.state !== "sealed" || !folder.changes || folder.kind === "scratch")
    return findChanges(tx, task, folder, "show");
  const text = 'show_patch "$kept/changes.patch"';
  return runScript(tx, task, { summary: "Show the task's changes", text, folder: folder.top });
}

/** Returns the job that carries it out, if it takes one. Changes that couldn't be listed are first looked for again. */
export async function giveVerdict(tx: Tx, task: Task, verdict: Verdict): Promise<Job | undefined> {
  if (task.endedAt === null) throw new Rejection("conflict", `${task.id} hasn't ended. Wait for it, or stop it first.`);
  const folder = verdict === "discard" ? await getFolder(tx.db, task.id) : await folderWithChanges(tx, task);
  const { kind, state, inCheckout, pushed } = folder;
  const isGone = (await getMachine(tx.db, task.machineId)).revokedAt !== null;
  if ((folder.chore || state === "ready") && !isGone)
    throw new Rejection("conflict", `The machine isn't done with the folder of ${task.id} yet. Try again when it is.`);
  if (!folder.review) throw new Rejection("conflict", `${task.id} has no changes.`);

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
    return seal(tx, task, folder);
  } else if (verdict === "accept" && folder.reverted) {
    throw new Rejection(
      "conflict",
      `That would take out your own uncommitted changes to ${folder.reverted}. If you mean it, run \`farhand task apply ${task.id}\`.`,
    );
  } else {
    return changeCheckout(tx, task, folder, verdict === "undo" ? "undo" : "apply");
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
  const job = await runScript(tx, task, {
    summary: `${what === "apply" ? "Apply" : "Undo"} the task's changes`,
    text: scriptNamed("apply"),
    folder: origin,
    given: { what, branch: branchOf(folder) },
    reach: Reach.BOTH,
  });
  return awaitChore(tx, what, job);
}

function outcomeInWords(task: Task, { origin, top }: Folder, what: "apply" | "undo", job: Job): string {
  const changes = `The changes of "${task.title}"`;
  const complaint = complaintOf(job);
  if (complaint)
    return `${changes} couldn't be ${what === "apply" ? "applied to" : "undone in"} ${origin}.\n${complaint}${top === origin ? "" : `\nThe task's own files are in ${top}.`}`;
  if (what === "undo")
    return `${changes} are undone in ${origin}. They are kept until you apply them again, or run \`farhand task discard ${task.id}\`.`;
  const said = saidBy(job);
  const branches = [...new Set(said.all("branch"))].join(", ");
  const commits = said.one("unkept")
    ? " Git wouldn't take its commits, so make your own."
    : branches && ` Its commits are on ${branches}.`;
  return `${changes} are in ${origin}, uncommitted.${commits} For a week, or until you send the task back, \`farhand task undo ${task.id}\` takes them out.`;
}

export async function afterChanging(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  const what = folder.chore === "apply" ? "apply" : "undo";
  const applied = { inCheckout: 1, review: "accepted", removeAt: tx.now + KEPT_MS } as const;
  const undone = { inCheckout: 0, review: "pending", removeAt: null } as const;
  if (!complaintOf(job)) await changeFolder(tx, task.id, what === "apply" ? applied : undone);
  // The task may have been sent back meanwhile.
  if (task.endedAt === null) await changeFolder(tx, task.id, { review: null, removeAt: null });
  await tell(tx, task, outcomeInWords(task, folder, what, job));
}
