/**
 * A clone that starts from earlier tasks' changes contains those changes too. The machine gives an id to each piece of
 * sealed work, called a layer. This module tracks which layers are in the owner's checkout, so that none is merged
 * twice.
 */
import { FolderKind, type Prepared } from "../../common/gen/farhand/v1/folder_pb.ts";
import { literal, quoted } from "../../common/literal.ts";
import { getMachine } from "../machines/machines.ts";
import type { Db, Tx } from "../store/store.ts";
import { changeFolder, type Folder, getFolder } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";
import { heirsOf } from "../tasks/waits.ts";

const MAX_RELATIVES = 500;

const titlesOf = (tasks: { title: string }[]) => tasks.map(({ title }) => quoted(title)).join(", ");

const earlierFolders = (db: Db, id: string) =>
  db
    .selectFrom("taskWaits")
    .innerJoin("tasks", "tasks.id", "earlierId")
    .innerJoin("folders", "folders.taskId", "earlierId")
    .select(["tasks.id", "title", "origin", "review", "inCheckout", "givesChanges", "changes", "machineId"])
    .where("taskWaits.taskId", "=", id)
    .orderBy("tasks.createdAt")
    .orderBy("tasks.id");

const giversOf = (db: Db, id: string) => earlierFolders(db, id).where("givesChanges", "=", 1);

/**
 * The earlier tasks whose changes belong in a task's new clone, provided that they changed the same checkout. The clone
 * may be made long after those tasks ended, so changes that were discarded or deleted since are left out.
 */
export async function sourcesOf(db: Db, id: string) {
  const kept = await giversOf(db, id).where("folders.state", "!=", "removed").execute();
  return kept.filter(({ review }) => review !== "discarded");
}

/** If the prepared folder lacks changes that the task should start from, explains why the task can't work there. */
export async function lackOfInheritance(db: Db, task: Task, { kind, origin, inherited }: Prepared) {
  const lacking = (await sourcesOf(db, task.id)).filter((one) => one.origin === origin && !inherited.includes(one.id));
  if (lacking.length === 0 || kind === FolderKind.SCRATCH) return undefined;
  const cause = `It can't start from the changes of ${titlesOf(lacking)}`;
  if (kind === FolderKind.CLONE) {
    const { name } = await getMachine(db, task.machineId);
    return `${cause}, because the daemon on ${name} is too old. Upgrade Farhand there, and then send this task back.`;
  }
  if (lacking.every(({ review }) => review === "accepted")) return undefined;
  return `${cause}, because it works in ${literal(origin)} itself. Accept them, and then send this task back.`;
}

/** What a Worker is told of the earlier tasks' changes. */
export async function inheritanceNotes(db: Db, task: Task, { kind, inherited }: Prepared): Promise<string[]> {
  const earlier = await earlierFolders(db, task.id).where("machineId", "=", task.machineId).execute();
  const idsOf = (tasks: { id: string }[]) => tasks.map(({ id }) => id).join(", ");
  const given = earlier.filter(({ id, review }) => inherited.includes(id) && review !== "accepted");
  const taken = earlier.filter(({ review, inCheckout }) => review === "accepted" || (review && inCheckout));
  const absent = earlier.filter((one) => one.changes !== null && !given.includes(one) && !taken.includes(one));
  return [
    given.length > 0 &&
      `It has the commits and uncommitted changes of ${idsOf(given)}, but not their ignored files. The owner reviews them with yours.`,
    taken.length > 0 &&
      `The changes of ${idsOf(taken)} are the owner's now${kind === FolderKind.CLONE ? ", and are here as far as you have their checkout" : ""}.`,
    absent.length > 0 && `The changes of ${idsOf(absent)} are not here: they were made elsewhere, or discarded.`,
  ].filter((note) => typeof note === "string");
}

/** The other tasks that may hold some of the same work as this one. */
async function relativesOf(db: Db, id: string): Promise<string[]> {
  const found = new Set([id]);
  for (let fresh = [id]; fresh.length > 0 && found.size < MAX_RELATIVES; ) {
    const links = await db
      .selectFrom("taskWaits")
      .select(["taskId", "earlierId"])
      .where((row) => row.or([row("taskId", "in", fresh), row("earlierId", "in", fresh)]))
      .execute();
    fresh = [...new Set(links.flatMap(({ taskId, earlierId }) => [taskId, earlierId]))].filter(
      (one) => !found.has(one),
    );
    for (const one of fresh) found.add(one);
  }
  return [...found].slice(1);
}

const broughtBy = ({ layersBrought }: Pick<Folder, "layersBrought">): string[][] => JSON.parse(layersBrought);

/** The layers that other tasks have brought into the owner's checkout. */
export async function takenLayers(db: Db, id: string): Promise<string[]> {
  const relatives = await relativesOf(db, id);
  if (relatives.length === 0) return [];
  const folders = await db.selectFrom("folders").select("layersBrought").where("taskId", "in", relatives).execute();
  return [...new Set(folders.flatMap(broughtBy).flat())];
}

/**
 * Finds an earlier task that the owner accepted after this task had already merged its work. Undoing this task would
 * remove that work, while the earlier task still counted as accepted.
 */
export async function acceptedOnTopOf(db: Db, folder: Folder): Promise<string | undefined> {
  // A layer's id starts with that of its task.
  const makers = (broughtBy(folder).at(-1) ?? []).map((layer) => layer.slice(0, layer.indexOf("/")));
  const others = makers.filter((id) => id !== folder.taskId);
  if (others.length === 0) return undefined;
  const taken = db.selectFrom("folders").select("taskId").where("inCheckout", "=", 1).where("landings", ">", 0);
  return (await taken.where("taskId", "in", others).executeTakeFirst())?.taskId;
}

interface Landing {
  verdict: "accept" | "apply" | "undo";
  /** The number of the task's applies and accepts that haven't been undone. `layers` is what the last one merged. */
  landings: number;
  layers: string[];
}

/**
 * Records which layers are merged. Accepting a task also accepts the earlier tasks whose work it contains, and undoing
 * it puts them up for review again. Returns a description of that for the owner.
 */
export async function recordLayers(tx: Tx, id: string, { verdict, landings, layers }: Landing): Promise<string> {
  const folder = await getFolder(tx.db, id);
  const standing = Array.from({ length: landings }, (_, at) =>
    verdict !== "undo" && at === landings - 1 ? layers : (broughtBy(folder)[at] ?? []),
  );
  await changeFolder(tx, id, { layersBrought: JSON.stringify(standing) });
  const relatives = verdict === "apply" ? [] : await relativesOf(tx.db, id);
  if (relatives.length === 0) return "";
  // A relative may be on another machine.
  tx.requireExclusive();
  const others = await tx.db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select(["taskId", "title", "layer", "review", "acceptedWith"])
    .where("taskId", "in", relatives)
    .where("folders.state", "=", "sealed")
    .where("chore", "is", null)
    .orderBy("tasks.createdAt")
    .execute();
  const isUndo = verdict === "undo";
  const settled = others.filter(({ layer, review, acceptedWith }) =>
    isUndo ? acceptedWith === id && !standing.flat().includes(layer) : review === "pending" && layers.includes(layer),
  );
  const change = isUndo
    ? ({ review: "pending", removeAt: null, acceptedWith: null } as const)
    : ({ review: "accepted", removeAt: folder.removeAt, acceptedWith: id, conflicts: 0 } as const);
  for (const { taskId } of settled) await changeFolder(tx, taskId, change);
  if (settled.length === 0) return "";
  return ` Those of ${titlesOf(settled)} ${isUndo ? "await review again" : "are accepted with them"}.`;
}

/** A sentence for the notice of a task's changes, naming the earlier tasks they include. Empty if there are none. */
export async function inheritedInWords(db: Db, { id }: Task, { kind, origin, landings }: Folder): Promise<string> {
  const sources = kind === "clone" && landings === 0 ? await giversOf(db, id).execute() : [];
  const undecided = sources.filter((one) => one.origin === origin && one.review !== "accepted");
  return undecided.length > 0 ? `They include those of ${titlesOf(undecided)}, which it started from.` : "";
}

/** A sentence for the notice of a discard, naming the later tasks that still contain the changes. */
export async function heirsInWords(db: Db, id: string): Promise<string> {
  const heirs = await heirsOf(db, id);
  return heirs.length > 0 ? ` They are still part of ${titlesOf(heirs)}, which started from them.` : "";
}
