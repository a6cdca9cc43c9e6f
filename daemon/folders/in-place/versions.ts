/** Copies of a file's earlier versions that hold, or may hold, edits of the owner's. Each file has a folder of them. */
import { mkdirSync, readdirSync } from "node:fs";
import { removeSync } from "../../processes/remove.ts";
import { type Name, pathOf, statOf } from "../file-names.ts";
import { copyOut } from "./copy-out.ts";
import { inPlaceFiles } from "./history.ts";
import { childOf, entryAt, treeOf } from "./walk.ts";

/** How many "unsure" versions of each file are kept. Versions of the other kinds are never deleted. */
const MAX_UNSURE_VERSIONS = 20;
const UNSURE = /^\d{4}-[\dT-]+\.\d{3}Z$/;
const ENDINGS = { unsure: "", owner: "-yours", undone: "-undone" };

/** Names the copy by the time of the file's last change. Returns false if the file can't be opened. */
export async function keepVersion(own: string, top: string, name: Name, kind: keyof typeof ENDINGS): Promise<boolean> {
  const changedAt = statOf(top, name)?.ctime.toISOString().replaceAll(":", "-");
  if (!changedAt) return false;
  const { versions } = inPlaceFiles(own);
  const folder = pathOf(versions, name);
  mkdirSync(folder, { recursive: true });
  if (!(await copyOut(top, name, versions, childOf(name, changedAt + ENDINGS[kind])))) return false;
  const unsure = readdirSync(folder).filter((version) => UNSURE.test(version));
  for (const old of unsure.sort().slice(0, -MAX_UNSURE_VERSIONS)) removeSync(pathOf(versions, childOf(name, old)));
  return true;
}

export function hasUndoneVersions(versions: string): boolean {
  const root = entryAt(versions, "");
  for (const { name } of root ? treeOf(versions, root) : []) if (name.endsWith(`Z${ENDINGS.undone}`)) return true;
  return false;
}
