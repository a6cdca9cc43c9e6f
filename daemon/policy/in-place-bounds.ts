/** Where the jobs of a scope that works in place may write. The folder program records it with the checkpoint. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { checkpointFolder } from "./own-folder.ts";

/** Each read-only area is a mount in every job's sandbox. */
export const MAX_LARGE_AREAS = 500;

/**
 * - `saved`: in the checkpoint, and writable;
 * - `unsaved`: not in the checkpoint, and writable because the owner approved that;
 * - `large`: too large for the checkpoint or unreadable, and so read-only;
 * - `checkout`: another repository, which is read-only.
 */
export type Area = "saved" | "unsaved" | "large" | "checkout";

export interface InPlaceBounds {
  top: string;
  /** Only if `top` is a checkout: the folder that its commits go to. */
  gitFolder?: string | undefined;
  /**
   * Keyed by relative path, with one character for each byte. The top is "". An area includes everything beneath it,
   * except deeper areas.
   */
  areas: Map<string, Area>;
}

export const inPlaceFolder = (own: string) => join(checkpointFolder(own), "in-place");
export const boundsFile = (own: string) => join(inPlaceFolder(own), "bounds.json");

/** Undefined until the checkpoint is complete. */
export function readBounds(own: string): InPlaceBounds | undefined {
  if (!existsSync(boundsFile(own))) return undefined;
  const { top, gitFolder, areas } = JSON.parse(readFileSync(boundsFile(own), "utf8"));
  return { top, gitFolder, areas: new Map(areas) };
}

export function writeBounds(own: string, bounds: InPlaceBounds): void {
  writePrivateFile(boundsFile(own), JSON.stringify({ ...bounds, areas: [...bounds.areas] }));
}

export function areaOf({ areas }: InPlaceBounds, name: string): Area {
  for (let at = name; ; at = at.slice(0, Math.max(0, at.lastIndexOf("/")))) {
    const area = areas.get(at);
    if (area || at === "") return area ?? "large";
  }
}
