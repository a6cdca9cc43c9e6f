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
    /** The sealed changes. `earlierPatch` holds those carried over from before the checkpoint, which come first. */
    patch: at("changes.patch"),
    earlierPatch: at("earlier.patch"),
    /** The text shown before the patch, and the trees and commits that the patch was made from. */
    overview: at("overview.txt"),
    sealed: at("sealed.json"),
    /** What a review shows besides the patch. A scope that works in place has one too. */
    outline: at("outline.json"),
    /** Holds the round in which the clone was last brought up to date. */
    catchingUp: at("catching-up"),
    /** What the last change to the owner's checkout did. */
    outcome: at("outcome.json"),
    /** The files of the last apply or undo, as they were before and after it. */
    staging: at("staging"),
  };
}
