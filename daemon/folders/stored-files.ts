import { join } from "node:path";
import { checkpointFolder } from "../policy/own-folder.ts";

/** What the folder program keeps for a scope, beside the checkpoint of each repository. */
export function storedFiles(own: string) {
  const at = (name: string) => join(checkpointFolder(own), name);
  return {
    /** Exists once the first checkpoint is complete. */
    ready: at("ready"),
    /** The result of preparing a clone. */
    prepared: at("prepared.json"),
    /** The sealed changes. They begin with those from before the present checkpoint, if these are still listed. */
    patch: at("changes.patch"),
    earlierPatch: at("earlier.patch"),
    /** The repositories that were there when the changes were sealed, one on each line. */
    repositories: at("repositories"),
    /** The files of the last apply or undo, as they were before and after it. */
    staging: at("staging"),
  };
}
