/** Lists what an ended task changed, and carries out the owner's verdict on it. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { counted } from "../../common/amounts.ts";
import {
  Compare_Purpose,
  type CompareSchema,
  type Sealed,
  SealedSchema,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { literal, literalLines, quoted } from "../../common/literal.ts";
import type { Job } from "../machines/jobs.ts";
import { pathsLike } from "../machines/machine-paths.ts";
import { getMachine } from "../machines/machines.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder, type Folder, getFolder, holderOf, inPlaceOf } from "../tasks/folder-record.ts";
import { reopenTask } from "../tasks/reopen.ts";
import { stopServers } from "../tasks/servers.ts";
import type { Task } from "../tasks/tasks.ts";
import { alertOwner } from "../threads/notices.ts";
import { awaitChore, complaintOf, resultOf, startFolderJob, succeeded, WIRE_KINDS } from "./folder-jobs.ts";
import { afterMove, moveInPlace, startMove } from "./in-place.ts";
import { acceptedOnTopOf, heirsInWords, inheritedInWords } from "./inheritance.ts";
import {
  afterLanding,
  isConflict,
  type LandOrder,
  landOrderOf,
  RESOLVE_REQUEST,
  startLanding,
  waysOn,
} from "./landing.ts";
import { workIdIn } from "./reading.ts";
import { howToUpgrade } from "./upgrade-wait.ts";

/** How long the owner has to change their mind. */
const KEPT_MS = 7 * 24 * 60 * 60_000;
const MAX_NAMED_FILES = 5;

/** The fields of a folder whose changes are accepted now. */
export const acceptedNow = (tx: Tx) => ({ review: "accepted", removeAt: tx.now + KEPT_MS }) as const;

export const VERDICTS = ["accept", "apply", "undo", "discard", "resolve"] as const;
type Verdict = (typeof VERDICTS)[number];

function compare(
  tx: Tx,
  task: Task,
  { kind, top, clone }: Folder,
  purpose: Compare_Purpose,
  shown: Pick<MessageInitShape<typeof CompareSchema>, "statOnly" | "review"> = {},
): Promise<Job> {
  return startFolderJob(tx, task, {
    summary:
      purpose === Compare_Purpose.DISARM
        ? "Put the clone's git settings aside"
        : purpose === Compare_Purpose.SHOW_SEALED
          ? "Show the task's changes"
          : "Find the task's changes",
    folder: top,
    // A clone made by an earlier release reads its git objects from the original repository.
    reach: clone || kind === "scratch" ? Reach.OWN_FOLDER_ONLY : Reach.OWN_FOLDER,
    work: {
      case: "compare",
      value: {
        kind: WIRE_KINDS[kind ?? "plain"],
        purpose,
        statOnly: shown.statOnly ?? false,
        ...(shown.review && { review: shown.review }),
      },
    },
  });
}

export async function seal(tx: Tx, task: Task, folder: Folder): Promise<Job> {
  return awaitChore(tx, "seal", await compare(tx, task, folder, Compare_Purpose.SEAL));
}

export const disarm = (tx: Tx, task: Task, folder: Folder) => compare(tx, task, folder, Compare_Purpose.DISARM);

function sizeInWords({ files, addedLines, removedLines, commits, products }: Sealed, { kind }: Folder): string {
  const lines = kind === "scratch" ? "" : ` +${addedLines} -${removedLines}`;
  const sizes = [
    counted(files, "file") + lines,
    commits > 0 && counted(commits, "unpushed commit"),
    products > 0 && counted(products, "ignored file"),
  ];
  return sizes.filter(Boolean).join(", ");
}

const firstOf = (names: string[]) =>
  names.slice(0, MAX_NAMED_FILES).join(", ") + (names.length > MAX_NAMED_FILES ? " and more" : "");

export async function afterSealing(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  const { id, title } = task;
  const sealed = resultOf(SealedSchema, job);
  const { pushed = false, hasFilesBeside = false, reverted: names = [] } = sealed ?? {};
  const changes = sealed ? sizeInWords(sealed, folder) : null;
  const reverted = firstOf(names);
  await changeFolder(tx, id, {
    changes,
    reverted,
    pushed: pushed ? 1 : 0,
    layer: sealed?.layer ?? "",
    acceptedWith: null,
    ...(folder.inPlace && {
      inPlace: JSON.stringify({ ...inPlaceOf(folder), hasHeldFiles: Boolean(sealed?.heldFiles) }),
    }),
  });
  if (task.endedAt === null) return;
  await changeFolder(tx, id, { state: "sealed" });
  if (sealed && sealed.files + sealed.commits + sealed.products + sealed.autorun.length === 0 && !hasFilesBeside) {
    // Changes that the owner took from this task earlier can still be undone.
    const earlier = { ...acceptedNow(tx), inCheckout: 1 } as const;
    return changeFolder(tx, id, { changes: null, removeAt: tx.now, ...(folder.landings > 0 && earlier) });
  }
  if (task.isAhead) return changeFolder(tx, id, { review: "discarded", removeAt: tx.now + KEPT_MS });

  await changeFolder(tx, id, { review: "pending" });
  if (!sealed)
    return tell(
      tx,
      task,
      `Whatever ${quoted(title)} changed is kept in ${literal(folder.top)}, but couldn't be listed.\n${literalLines(complaintOf(job))}`,
    );
  // The Worker's report covers new files, and nothing of the owner's is at stake.
  if (sealed.onlyAdds) return;
  // A verdict given before this list was made doesn't cover files that run automatically.
  if (sealed.autorun.length > 0 && dueVerdictOf(folder)?.verdict !== "undo")
    await changeFolder(tx, id, { dueVerdict: null });
  else if (folder.dueVerdict) return;
  const where =
    folder.kind === "clone" ? `in its own clone${pushed ? ", and pushed" : ""}` : `in ${literal(folder.top)}`;
  const brings = folder.kind === "clone" && !pushed;
  const verdict = brings && reverted ? "apply" : "accept";
  const notice = [
    `${quoted(title)} has changes ${where}: ${changes}.`,
    await inheritedInWords(tx.db, task, folder),
    reverted && !pushed && `They take out your own uncommitted changes to ${literal(reverted)}.`,
    sealed.autorun.length > 0 &&
      `Read these first, because your tools run or obey them by themselves: ${literal(firstOf(sealed.autorun))}.`,
    sealed.unsureFiles > 0 && `${sealed.unsureFiles} of them may be your own, and undo asks about those.`,
    hasFilesBeside &&
      `What it left beside its clone, in ${literal(pathsLike(folder.top).dirname(folder.top))}, isn't among them.`,
    `See them with \`farhand task diff ${id}\`. To ${brings ? `bring them into ${literal(folder.origin)}` : "keep them"},`,
    `tell me to ${verdict} them or run \`farhand task ${verdict} ${id}\`. Or say what to change.`,
  ];
  await tell(tx, task, notice.filter(Boolean).join(" "));
}

async function tell(tx: Tx, { id, threadId }: Task, outcome: string, conflicts = false): Promise<void> {
  await changeFolder(tx, id, { outcome, conflicts: conflicts ? 1 : 0 });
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
export async function showDiff(tx: Tx, task: Task, statOnly: boolean): Promise<Job> {
  const folder = await folderWithChanges(tx, task);
  await requireFolderProgram(tx, task);
  const isSealed = folder.state === "sealed" && folder.changes;
  return compare(tx, task, folder, isSealed ? Compare_Purpose.SHOW_SEALED : Compare_Purpose.UNSPECIFIED, { statOnly });
}

interface ReviewWish {
  commit?: string | undefined;
  path?: string | undefined;
  skip?: number | undefined;
  reviewed?: string | undefined;
}

/** Starts a job whose result is a Review. `endedAt` is null unless the review shows the sealed changes. */
export async function startReview(tx: Tx, task: Task, { commit = "", path = "", skip = 0, reviewed }: ReviewWish) {
  const folder = await folderWithChanges(tx, task);
  await requireFolderProgram(tx, task);
  const { name, linkId, isPaused } = await getMachine(tx.db, task.machineId);
  if (!linkId || isPaused)
    throw new Rejection("conflict", `The changes are on ${name}, which is ${linkId ? "paused" : "offline"}.`);
  const isSealed = folder.state === "sealed" && folder.changes;
  const purpose = isSealed ? Compare_Purpose.SHOW_SEALED : Compare_Purpose.UNSPECIFIED;
  const review = { commit, path, skip, id: workIdIn(reviewed, task) };
  const { id } = await compare(tx, task, folder, purpose, { review });
  return { id, endedAt: isSealed ? task.endedAt : null };
}

async function requireFolderProgram(tx: Tx, { machineId }: Task): Promise<void> {
  const { name, needsUpgrade } = await getMachine(tx.db, machineId);
  if (needsUpgrade) throw new Rejection("conflict", `${howToUpgrade(name)} The task's changes are kept until then.`);
}

interface VerdictOptions {
  /** The new place of a checkout that has moved. */
  into?: string | undefined;
  /** Merges changes even if they conflict, leaving conflict markers. */
  markers?: boolean | undefined;
  /** Limits the verdict to these paths. Only for changes that were made in place. */
  paths?: string[] | undefined;
  /** The version of the review that the verdict is based on. */
  reviewed?: string | undefined;
}

/**
 * Returns the job that carries out the verdict, if one is needed. If the changes couldn't be listed earlier, that is
 * tried again first.
 */
export async function giveVerdict(
  tx: Tx,
  task: Task,
  verdict: Verdict,
  options: VerdictOptions = {},
): Promise<Job | undefined> {
  if (task.endedAt === null) throw new Rejection("conflict", `${task.id} hasn't ended. Wait for it, or stop it first.`);
  const { servesUntil, state, inPlace, dueVerdict } = await getFolder(tx.db, task.id);
  const waits = servesUntil !== null && state === "ready" && inPlace !== null;
  const { paths, reviewed, into } = options;
  const due = waits ? JSON.stringify({ verdict, options: { paths, reviewed, into } }) : null;
  const isGone = (await getMachine(tx.db, task.machineId)).revokedAt !== null;
  if (due && !isGone && dueVerdict && due !== dueVerdict)
    throw new Rejection(
      "conflict",
      `An earlier verdict on ${task.id} waits for its server to stop. Try again once you are told the outcome.`,
    );
  const job = waits ? undefined : await carryOutVerdict(tx, task, verdict, options);
  await changeFolder(tx, task.id, { dueVerdict: due });
  await stopServers(tx, task.id);
  return job;
}

const dueVerdictOf = ({ dueVerdict }: Folder): { verdict: Verdict; options: VerdictOptions } | undefined =>
  dueVerdict ? JSON.parse(dueVerdict) : undefined;

/** Carries out a verdict that was postponed while an in-place task's servers ran. Call it once the task is sealed. */
export async function giveDueVerdict(tx: Tx, task: Task): Promise<void> {
  const due = dueVerdictOf(await getFolder(tx.db, task.id));
  if (!due) return;
  await changeFolder(tx, task.id, { dueVerdict: null });
  await carryOutVerdict(tx, task, due.verdict, due.options).catch((error) =>
    error instanceof Rejection ? tell(tx, task, error.message) : Promise.reject(error),
  );
}

async function carryOutVerdict(
  tx: Tx,
  task: Task,
  verdict: Verdict,
  options: VerdictOptions,
): Promise<Job | undefined> {
  const reviewed = workIdIn(options.reviewed, task);
  const folder = verdict === "discard" ? await getFolder(tx.db, task.id) : await folderWithChanges(tx, task);
  const { kind, state, inCheckout, pushed } = folder;
  if (verdict !== "discard" && state === "ready") await requireFolderProgram(tx, task);
  const isGone = (await getMachine(tx.db, task.machineId)).revokedAt !== null;
  if ((folder.chore || state === "ready") && !isGone)
    throw new Rejection("conflict", `The machine isn't done with the folder of ${task.id} yet. Try again when it is.`);
  if (!folder.review) throw new Rejection("conflict", `${task.id} has no changes.`);
  const { paths = [] } = options;
  if (paths.length > 0 && !folder.inPlace)
    throw new Rejection("invalid", "Only changes that were made in place can be taken one path at a time.");

  if (folder.acceptedWith && folder.review === "accepted") {
    const came = `The changes of ${quoted(task.title)} were accepted with those of ${folder.acceptedWith}.`;
    if (verdict !== "accept" && verdict !== "apply")
      throw new Rejection("conflict", `${came} \`farhand task undo ${folder.acceptedWith}\` takes them out.`);
    await tell(tx, task, came);
    return undefined;
  }

  // An apply doesn't bring a clone's commits into the checkout, so an accept still has work to do.
  const isAllIn = inCheckout && (folder.landings === 0 || folder.changes === null) && !inPlaceOf(folder)?.hasHeldFiles;
  if (verdict === "resolve") {
    if (kind !== "clone" || (folder.review !== "pending" && !folder.conflicts))
      throw new Rejection("conflict", `${task.id} has no changes in a clone that await review.`);
    await reopenTask(tx, task, RESOLVE_REQUEST, { trust: "owner", triggerIds: [], asked: true });
    await tell(
      tx,
      task,
      `${quoted(task.title)} is resolving its conflicts with ${literal(folder.origin)}. You are told when it can be accepted.`,
    );
  } else if (verdict === "discard") {
    if (inCheckout && !isGone)
      throw new Rejection("conflict", `Its changes are in ${folder.origin}. Undo them first, or accept them.`);
    await changeFolder(tx, task.id, { review: "discarded", removeAt: tx.now + KEPT_MS });
    await tell(
      tx,
      task,
      `The changes of ${quoted(task.title)} are discarded. Its folder is deleted in a week.${await heirsInWords(tx.db, task.id)}`,
    );
  } else if (verdict === "accept" && (isAllIn || pushed || kind === "scratch")) {
    // A scratch folder holds the only copy of its files, so it is kept.
    await changeFolder(tx, task.id, { ...acceptedNow(tx), ...(kind === "scratch" && { removeAt: null }) });
    const where =
      kind === "scratch" ? `They stay in ${literal(folder.top)}.` : inCheckout ? "" : "They were already pushed.";
    await tell(tx, task, `The changes of ${quoted(task.title)} are accepted. ${where}`.trim());
  } else if (folder.changes === null && !inCheckout) {
    await requireFolderProgram(tx, task);
    return seal(tx, task, folder);
  } else if (verdict === "accept" && folder.reverted && !inCheckout) {
    throw new Rejection(
      "conflict",
      `That would take out your own uncommitted changes to ${folder.reverted}. If you mean it, run \`farhand task apply ${task.id}\`.`,
    );
  } else {
    await requireFolderProgram(tx, task);
    if (options.into) await changeFolder(tx, task.id, { origin: options.into });
    const moved = await getFolder(tx.db, task.id);
    if (folder.inPlace) return moveInPlace(tx, task, moved, verdict === "undo" ? "undo" : "apply", paths);
    return changeCheckout(tx, task, moved, { verdict, withMarkers: options.markers ?? false, reviewed });
  }
  return undefined;
}

async function changeCheckout(tx: Tx, task: Task, folder: Folder, order: LandOrder): Promise<Job> {
  const { kind, origin, inCheckout, landings } = folder;
  const what = order.verdict === "undo" ? "undo" : "apply";
  if (kind === "scratch")
    throw new Rejection("conflict", `It belongs to no repository. Its files are in ${folder.top}.`);
  if (what === "undo" ? !inCheckout && landings === 0 : inCheckout && order.verdict === "apply")
    throw new Rejection("conflict", `Its changes ${inCheckout ? "are already" : "aren't"} in ${origin}.`);
  const earlier = what === "undo" && (await acceptedOnTopOf(tx.db, folder));
  if (earlier)
    throw new Rejection(
      "conflict",
      `That would also take out the changes of ${earlier}, which you have taken since. Run \`farhand task undo ${earlier}\` first.`,
    );
  const holder = await holderOf(tx.db, task.machineId, origin);
  if (holder) throw new Rejection("conflict", `${holder.id} is changing ${origin}. Try again when it is done.`);
  // Changes that version 0.1.0 applied from a clone are undone with their patch.
  const isMerged = kind === "clone" && (what === "apply" || landings > 0);
  return isMerged ? startLanding(tx, task, folder, order) : startChange(tx, task, folder, what);
}

export async function startChange(tx: Tx, task: Task, folder: Folder, what: "apply" | "undo"): Promise<Job> {
  if (folder.inPlace) return startMove(tx, task, folder, what);
  const value = { undo: what === "undo" };
  const job = await startFolderJob(tx, task, {
    summary: `${what === "apply" ? "Apply" : "Undo"} the task's changes`,
    folder: folder.origin,
    reach: Reach.BOTH,
    work: { case: "apply", value },
  });
  return awaitChore(tx, what, job);
}

function failureInWords(task: Task, folder: Folder, what: "apply" | "undo", job: Job): string {
  const order = landOrderOf(folder);
  const command = `farhand task ${order?.verdict ?? what} ${task.id}`;
  const wasCutShort = job.state !== "failed" && job.state !== "denied" && job.exitCode !== 1 && !isConflict(job);
  return [
    `The changes of ${quoted(task.title)} couldn't be ${what === "apply" ? "applied to" : "undone in"} ${literal(folder.origin)}.`,
    literalLines(complaintOf(job)),
    order && isConflict(job) && waysOn(task, order),
    job.state === "failed" && `If the checkout has moved, run \`${command} --into DIR\`.`,
    wasCutShort && `It may have stopped halfway. \`${command}\` finishes it.`,
    folder.kind === "clone" && !isConflict(job) && `The task's own files are in ${literal(folder.top)}.`,
  ]
    .filter(Boolean)
    .join("\n");
}

function outcomeInWords({ id, title }: Task, { origin }: Folder, what: "apply" | "undo"): string {
  return what === "undo"
    ? `The changes of ${quoted(title)} are undone in ${literal(origin)}. They are kept until you apply them again, or run \`farhand task discard ${id}\`.`
    : `The changes of ${quoted(title)} are in ${literal(origin)}, uncommitted. For a week, \`farhand task undo ${id}\` takes them out.`;
}

export async function afterChanging(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  if (folder.inPlace) return afterMove(tx, task, folder, job, KEPT_MS);
  const what = folder.chore === "apply" ? "apply" : "undo";
  const applied = { ...acceptedNow(tx), inCheckout: 1 } as const;
  const undone = { inCheckout: 0, review: "pending", removeAt: null } as const;
  if (succeeded(job)) await changeFolder(tx, task.id, what === "apply" ? applied : undone);
  // The task may have been sent back meanwhile.
  if (task.endedAt === null) await changeFolder(tx, task.id, { review: null, removeAt: null });
  if (!succeeded(job)) return tell(tx, task, failureInWords(task, folder, what, job), isConflict(job));
  const order = landOrderOf(folder);
  await tell(tx, task, order ? await afterLanding(tx, task, folder, order, job) : outcomeInWords(task, folder, what));
}
