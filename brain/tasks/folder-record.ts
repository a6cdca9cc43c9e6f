/** Where a task works. The rest of this folder makes that place, finds what changed in it, and clears it away. */
import type { Updateable } from "kysely";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row, Tables } from "../store/tables.ts";

export type Folder = Row<"folders">;

export const branchOf = ({ taskId }: Pick<Folder, "taskId">) => `farhand/${taskId.replace("task_", "")}`;

export function getFolder(db: Db, taskId: string): Promise<Folder> {
  return db.selectFrom("folders").selectAll().where("taskId", "=", taskId).executeTakeFirstOrThrow();
}

export async function changeFolder(tx: Tx, taskId: string, change: Updateable<Tables["folders"]>): Promise<void> {
  await tx.db.updateTable("folders").set(change).where("taskId", "=", taskId).execute();
  tx.hint("awaited-jobs");
}

/** Where a Worker's jobs start, and how far they may write. */
export async function workplaceOf(db: Db, taskId: string): Promise<{ folder: string; reach: Reach }> {
  const { state, kind, path } = await getFolder(db, taskId);
  if (state !== "ready") throw new Rejection("conflict", "Not run: your folder is being prepared. Wait for that.");
  return { folder: path, reach: kind === "clone" || kind === "scratch" ? Reach.OWN_FOLDER : Reach.UNSPECIFIED };
}

export const awaitingReview = (db: Db) => db.selectFrom("folders").select("taskId").where("review", "=", "pending");

/** The task that is changing a checkout of the owner's, or one inside or around it, if any. */
export async function holderOf(db: Db, machineId: string, origin: string) {
  const holders = await db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select(["tasks.id", "title", "origin"])
    .where("machineId", "=", machineId)
    .where((row) =>
      row.or([
        row.and([row("kind", "=", "in_place"), row("folders.state", "=", "ready")]),
        row.and([row("jobId", "is not", null), row("chore", "in", ["apply", "undo"])]),
      ]),
    )
    .execute();
  const isWithin = (inner: string, outer: string) => `${inner}/`.startsWith(`${outer}/`);
  return holders.find((holder) => isWithin(holder.origin, origin) || isWithin(origin, holder.origin));
}
