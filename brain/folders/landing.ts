/** Accept, apply and undo for a task that worked in a clone. The machine merges, and this tells the owner how it went. */

import { counted } from "../../common/amounts.ts";
import { Land_Mode, type Landed, LandedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { CONFLICT_EXIT_CODE } from "../../common/limits.ts";
import { literal, quoted } from "../../common/literal.ts";
import type { Job } from "../machines/jobs.ts";
import type { Tx } from "../store/store.ts";
import { branchOf, changeFolder, type Folder } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";
import { awaitChore, resultOf, startFolderJob } from "./folder-jobs.ts";
import { recordLayers, takenLayers } from "./inheritance.ts";

const MODES = { accept: Land_Mode.ACCEPT, apply: Land_Mode.APPLY, undo: Land_Mode.UNDO };
const SUMMARIES = { accept: "Accept", apply: "Apply", undo: "Undo" };

export const RESOLVE_REQUEST =
  "Your changes conflict with mine. Resolve that against my checkout as it is now, and check the result.";

export interface LandOrder {
  verdict: keyof typeof MODES;
  withMarkers: boolean;
  /** The id of the work that the owner was shown, if they named one. */
  reviewed?: string;
}

/** The order that the folder's job is carrying out, if that job is a merge. */
export const landOrderOf = ({ landOrder }: Folder): LandOrder | undefined =>
  landOrder ? JSON.parse(landOrder) : undefined;

export async function startLanding(tx: Tx, task: Task, folder: Folder, order: LandOrder): Promise<Job> {
  const { verdict, withMarkers, reviewed = "" } = order;
  const value = {
    mode: MODES[verdict],
    withMarkers,
    reviewed,
    branch: branchOf(folder),
    clone: folder.top,
    landings: folder.landings,
    takenLayers: await takenLayers(tx.db, task.id),
  };
  const job = await startFolderJob(tx, task, {
    summary: `${SUMMARIES[verdict]} the task's changes`,
    folder: folder.origin,
    reach: Reach.BOTH,
    work: { case: "land", value },
  });
  await changeFolder(tx, task.id, { landOrder: JSON.stringify(order) });
  return awaitChore(tx, verdict === "undo" ? "undo" : "apply", job);
}

/** Records a landing that succeeded, and returns what the owner is told. */
export async function afterLanding(
  tx: Tx,
  task: Task,
  folder: Folder,
  { verdict }: LandOrder,
  job: Job,
): Promise<string> {
  const landed = resultOf(LandedSchema, job);
  const landings = landed?.landings ?? folder.landings + (verdict === "undo" ? -1 : 1 - folder.inCheckout);
  await changeFolder(tx, task.id, {
    landings,
    ...(landed?.needsSealing && task.endedAt !== null && { state: "ready" }),
  });
  const ofEarlier = await recordLayers(tx, task.id, { verdict, landings, layers: landed?.layers ?? [] });
  const changes = `The changes of ${quoted(task.title)}`;
  if (verdict === "undo")
    return `${changes} are undone in ${literal(folder.origin)}. They are kept until you accept them again, or run \`farhand task discard ${task.id}\`.${ofEarlier}`;
  const how = landed?.commits
    ? `: ${counted(landed.commits, "commit")} on ${literal(landed.branch)}, and anything else uncommitted`
    : ", uncommitted";
  return [
    `${changes} are in ${literal(folder.origin)}${how}.${ofEarlier}`,
    ...(landed ? remarksOn(landed, folder) : []),
    `For a week, \`farhand task undo ${task.id}\` takes them out.`,
  ].join(" ");
}

function remarksOn(landed: Landed, { top }: Folder): string[] {
  const { conflicts, branches, commitsProblem, leftInClone, unsignedCommits } = landed;
  return [
    unsignedCommits > 0 &&
      `The task signed its commits, but fitting them onto your branch left ${counted(unsignedCommits, "commit")} unsigned. Sign before you push.`,
    conflicts && `Resolve the conflicts in ${literal(conflicts)}.`,
    branches.length > 0 && `Its other commits are on ${literal(branches.join(", "))}.`,
    commitsProblem && `Its other commits weren't brought (${literal(commitsProblem)}).`,
    leftInClone.length > 0 &&
      `Files with hidden names, and ignored ones that are large, that you have too or that the review couldn't show, stay in ${literal(top)} for a week: ${literal(leftInClone.join(", "))}.`,
  ].filter((remark): remark is string => typeof remark === "string" && remark !== "");
}

export const isConflict = (job: Job) => job.exitCode === CONFLICT_EXIT_CODE;

export const waysOn = ({ id }: Task, { verdict }: LandOrder) =>
  `To have its Worker resolve them, tell me so or run \`farhand task resolve ${id}\`. ` +
  `To take them with conflict markers, run \`farhand task ${verdict} ${id} --markers\`.`;
