/** The projects that each machine has reported. They are stored, so they are known while it is offline too. */
import { basename } from "node:path/posix";
import { sql } from "kysely";
import type { Projects } from "../../common/gen/farhand/v1/link_pb.ts";
import { MAX_PROJECT_PATH_BYTES, MAX_PROJECTS } from "../../common/limits.ts";
import { containsAll } from "../store/search.ts";
import type { Db, Tx } from "../store/store.ts";

const ROWS_AT_ONCE = 500;

export interface Project {
  workspace: string;
  /** Relative to the workspace. Empty for the workspace itself. */
  folder: string;
}

export const pathOf = ({ workspace, folder }: Project) => (folder ? `${workspace}/${folder}` : workspace);

/** Replaces the machine's list. What goes beyond the protocol's limits is left out. */
export async function recordProjects({ db }: Tx, machineId: string, { projects }: Projects): Promise<void> {
  const rows = projects
    .slice(0, MAX_PROJECTS)
    .filter(
      (project) => Buffer.byteLength(pathOf(project)) <= MAX_PROJECT_PATH_BYTES && !pathOf(project).includes("\0"),
    )
    .map(({ workspace, folder }, position) => {
      const name = basename(folder || workspace.replaceAll("\\", "/")).toLowerCase();
      return { machineId, position, workspace, folder, name };
    });
  await db.deleteFrom("projects").where("machineId", "=", machineId).execute();
  for (let at = 0; at < rows.length; at += ROWS_AT_ONCE)
    await db
      .insertInto("projects")
      .values(rows.slice(at, at + ROWS_AT_ONCE))
      .execute();
}

/**
 * The most recently used of a machine's projects whose paths contain all the words, and the total number of matches.
 */
export async function projectsOf(db: Db, machineId: string, most: number, words: string[] = []) {
  const matching = db
    .selectFrom("projects")
    .where("machineId", "=", machineId)
    .where(containsAll(["folder", "name"], words));
  // An exact match of the name comes before partial matches.
  const isNamed = sql<boolean>`name = ${words.join(" ").toLowerCase()}`;
  const ordered = words.length > 0 ? matching.orderBy(isNamed, "desc") : matching;
  const first = await ordered.select(["workspace", "folder"]).orderBy("position").limit(most).execute();
  if (first.length < most) return { first, count: first.length };
  const { count } = await matching.select((row) => row.fn.countAll().as("count")).executeTakeFirstOrThrow();
  return { first, count: Number(count) };
}

/** The projects that a relative path may mean: those whose own paths end in it, whatever the case. */
export async function projectsCalled(db: Db, asked: string, machineId?: string) {
  const found = await db
    .selectFrom("projects")
    .innerJoin("machines", "machines.id", "machineId")
    .select(["workspace", "folder", "machines.name as machine"])
    .where("revokedAt", "is", null)
    .where("projects.name", "=", basename(asked).toLowerCase())
    .$if(machineId !== undefined, (query) => query.where("machineId", "=", machineId ?? ""))
    .orderBy("position")
    .orderBy("machines.name")
    .limit(MAX_PROJECTS)
    .execute();
  return found.filter((project) =>
    pathOf(project).replaceAll("\\", "/").toLowerCase().endsWith(`/${asked.toLowerCase()}`),
  );
}
