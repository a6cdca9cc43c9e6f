/**
 * A scope's own folder: the one part of Farhand's state that its jobs can work in. It stays until the brain discards it.
 * Beside a clone it holds three folders, which the clone's own jobs can't write:
 * - `.checkpoint`: the files as they were at the start, and the changes once they are sealed;
 * - `.borrowed`: links to the original's git objects;
 * - `.overlays`: what jobs have written over the owner's large ignored folders.
 */
import { join } from "node:path";
import { type Job, Reach, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { taskFolder } from "../jobs/work-folders.ts";
import { realPath } from "./real-path.ts";

export const OWN_FOLDER_VARIABLE = "FARHAND_FOLDER";

/** A clone, as the jobs that work in it see it. */
export interface CloneReach {
  /** Where it is on the disk. */
  source: string;
  /** Where jobs see it. */
  path: string;
  /** The owner's checkout. */
  original: string;
  /** Other folders of the workspaces that jobs may read. */
  readable: string[];
}

/** How a job's view differs from its profile's. */
export interface JobReach {
  /** A real path. */
  ownFolder?: string | undefined;
  /** If unset, the profile decides. */
  workspaces?: "read" | "none" | undefined;
  /** If set, the job can't see the rest of the scope's folder. */
  clone?: CloneReach | undefined;
  /** For a job that works in place: the scope's folder, whose checkpoint says where the job may write. */
  boundedBy?: string | undefined;
  /**
   * Set for an outsider's task. The profile's `write` then grants nothing, and its `read` and the PATH grant nothing
   * inside a workspace.
   */
  isOutsiders?: boolean | undefined;
}

export const ownFolderOf = (scope: string, home: string) => taskFolder(realPath(home), scope);
/** The files that the owner has attached. They are outside the scope's folder, so that no job can write them. */
export const attachmentsOf = (scope: string, home: string) => join(realPath(home), "attachments", scope || ".none");
export const checkpointFolder = (ownFolder: string) => join(ownFolder, ".checkpoint");
export const borrowedFolder = (ownFolder: string) => join(ownFolder, ".borrowed");
export const overlaysFolder = (ownFolder: string) => join(ownFolder, ".overlays");

/**
 * `keepsPath` says that this machine can show a clone at the original's path. A reach that this daemon doesn't know
 * gets the least access.
 */
export function reachOf({ reach, scope, clone, trust, operation }: Job, home: string, keepsPath: boolean): JobReach {
  if (reach === Reach.UNSPECIFIED) return {};
  const ownFolder = ownFolderOf(scope, home);
  if (reach === Reach.IN_PLACE) return { boundedBy: ownFolder };
  if (reach === Reach.BOTH) return { ownFolder };
  if (reach === Reach.OWN_FOLDER) return { ownFolder, workspaces: "read" };
  const isOutsiders = trust !== Trust.OWNER && operation.case !== "folderWork";
  if (!clone) return { ownFolder, workspaces: "none", isOutsiders };
  const { name, original, readable } = clone;
  const source = join(ownFolder, name);
  const path = keepsPath ? original : source;
  return { ownFolder, workspaces: "none", isOutsiders, clone: { source, path, original, readable } };
}
