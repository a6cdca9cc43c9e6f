/** The record of a task's folder. The code in brain/folders prepares the folder, lists its changes and removes it. */

import type { Updateable } from "kysely";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { MAX_READABLE_FOLDERS } from "../../common/limits.ts";
import type { NewJob } from "../machines/jobs.ts";
import { isWithin, pathsLike } from "../machines/machine-paths.ts";
import { getMachine, infoOf } from "../machines/machines.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row, Tables } from "../store/tables.ts";
import { presetOf } from "./presets.ts";

export type Folder = Row<"folders">;

export const branchOf = ({ taskId }: Pick<Folder, "taskId">) => `farhand/${taskId.replace("task_", "")}`;

export function getFolder(db: Db, taskId: string): Promise<Folder> {
  return db.selectFrom("folders").selectAll().where("taskId", "=", taskId).executeTakeFirstOrThrow();
}

export async function changeFolder(tx: Tx, taskId: string, change: Updateable<Tables["folders"]>): Promise<void> {
  await tx.db.updateTable("folders").set(change).where("taskId", "=", taskId).execute();
  tx.hint(`task:${taskId}`);
}

interface CloneRecord {
  /** Where the owner's checkout was when the clone was made. */
  original: string;
  /** Other folders of the workspaces that the task may read. */
  readable: string[];
}

const cloneOf = ({ clone }: Folder): CloneRecord | undefined => (clone ? JSON.parse(clone) : undefined);

/** A task that may only read gets a clone that it can write, so that tests run. Whatever it writes there is dropped. */
export const isThrowaway = (task: Row<"tasks">, { clone }: Folder) =>
  clone !== null && presetOf(task).profile === "read-only";

/** The sandbox profile that a task's jobs ask for, if any. */
export const profileOf = (task: Row<"tasks">, folder: Folder) =>
  isThrowaway(task, folder) ? undefined : presetOf(task).profile;

interface InPlaceRecord {
  /** The Worker has asked for another folder. If that fails, it keeps the one that it has. */
  isMoving?: boolean;
  /** The Worker has asked to change what is too large for the checkpoint. */
  withoutUndo?: boolean;
  /** The files that the owner named in their last undo or apply. */
  paths?: string[];
  /** Accepting needs a job, to activate the autorun files that were held back. */
  hasHeldFiles?: boolean;
}

export const inPlaceOf = ({ inPlace }: Folder): InPlaceRecord | undefined =>
  inPlace ? JSON.parse(inPlace) : undefined;

type Workplace = Pick<NewJob, "folder" | "reach" | "clone">;

/**
 * Where a job in a clone starts, and what it can read. `alsoReadable` adds workspace folders for this one job. An
 * outsider's task can read no other folder.
 */
export function reachInClone({ trust }: Row<"tasks">, folder: Folder, alsoReadable: string[] = []): Workplace {
  const { original = "", readable = [] } = cloneOf(folder) ?? {};
  const all = [...new Set([...alsoReadable, ...readable])].slice(0, MAX_READABLE_FOLDERS);
  const { basename, relative } = pathsLike(folder.top);
  const clone = { name: basename(folder.top), original, readable: trust === "owner" ? all : [] };
  return { folder: relative(folder.top, folder.path), reach: Reach.OWN_FOLDER_ONLY, clone };
}

/**
 * Where a Worker's jobs start, and what they reach. With `isOwnersCommand`, the owner wrote the job's command in their
 * settings, and it may name a program anywhere in the workspaces.
 */
export async function workplaceOf(
  db: Db,
  task: Row<"tasks">,
  folder: Folder,
  isOwnersCommand = false,
): Promise<Workplace> {
  const { state, kind, path, clone } = folder;
  if (state !== "ready") throw new Rejection("conflict", "Not run: your folder is being prepared. Wait for that.");
  if (folder.inPlace) return { folder: path, reach: Reach.IN_PLACE };
  const ownReach = task.trust === "owner" ? Reach.OWN_FOLDER : Reach.OWN_FOLDER_ONLY;
  if (!clone) return { folder: path, reach: kind === "clone" || kind === "scratch" ? ownReach : Reach.UNSPECIFIED };
  const machine = await getMachine(db, task.machineId);
  // An older daemon would take the clone's name for a folder of the owner's.
  if (machine.needsUpgrade)
    throw new Rejection("conflict", `Not run: the owner must upgrade the daemon on ${machine.name}.`);
  return reachInClone(task, folder, isOwnersCommand ? infoOf(machine).workspaces : []);
}

/** Lets the jobs of a task in a clone read another folder, and returns its path. The machine allows only workspaces. */
export async function letRead(tx: Tx, task: Row<"tasks">, asked: string): Promise<string> {
  const folder = await getFolder(tx.db, task.id);
  const clone = cloneOf(folder);
  if (task.trust !== "owner")
    throw new Rejection("forbidden", "Work that may rest on an outsider's word gets only its own folder.");
  if (!clone) throw new Rejection("conflict", "You can already read the workspaces.");
  const { relative, resolve } = pathsLike(folder.top);
  const path = resolve(clone.original, relative(folder.top, folder.path), asked);
  const { workspaces } = infoOf(await getMachine(tx.db, task.machineId));
  // If the workspace is reached through a symlink, the clone records a different path. Only the machine can check then.
  const isNamedByLink = !workspaces.some((workspace) => isWithin(clone.original, workspace));
  if (asked.startsWith("~") || !(isNamedByLink || workspaces.some((workspace) => isWithin(path, workspace))))
    throw new Rejection("invalid", `Give the full path of a folder in a workspace: ${workspaces.join(", ")}.`);
  if (isWithin(path, clone.original)) throw new Rejection("invalid", `${path} is part of your own clone.`);
  const readable = [...new Set([...clone.readable, path])];
  if (readable.length > MAX_READABLE_FOLDERS)
    throw new Rejection("too_many", `You can read ${MAX_READABLE_FOLDERS} other folders already.`);
  await changeFolder(tx, task.id, { clone: JSON.stringify({ ...clone, readable }) });
  return path;
}

export const awaitingReview = (db: Db) => db.selectFrom("folders").select("taskId").where("review", "=", "pending");

/** The tasks that are changing a checkout of the owner's. */
export function holders(db: Db) {
  const folders = db.selectFrom("folders").select("taskId");
  const working = folders.where("kind", "=", "in_place").where("state", "=", "ready");
  const landing = folders.where("jobId", "is not", null).where("chore", "in", ["apply", "undo"]);
  return db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select(["tasks.id", "title", "origin", "machineId"])
    .where("taskId", "in", working.unionAll(landing));
}

/** The task that is changing a checkout of the owner's, or one inside or around it, if any. */
export async function holderOf(db: Db, machineId: string, origin: string) {
  const all = await holders(db).where("machineId", "=", machineId).execute();
  return all.find((holder) => isWithin(holder.origin, origin) || isWithin(origin, holder.origin));
}
