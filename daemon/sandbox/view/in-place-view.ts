/** Which parts of the workspaces stay writable for a job that works in place. */
import { basename, dirname, join } from "node:path";
import { type Area, readBounds } from "../../policy/in-place-bounds.ts";
import type { Finding } from "./folder-listing.ts";
import { ruleAt, type Why } from "./view.ts";

const ACCESS: Record<Area, "write" | Why> = {
  saved: "write",
  unsaved: "write",
  large: "no-checkpoint",
  checkout: "checkout",
};

/** By real path: "write", or why it is read-only. A scope with no checkpoint writes nowhere. */
export function inPlaceAccess(own: string, findings: Finding[]): Map<string, "write" | Why> {
  const bounds = readBounds(own);
  if (!bounds) return new Map();
  const { top, gitFolder } = bounds;
  const areas = new Map(
    [...bounds.areas].map(([name, area]) => [join(top, Buffer.from(name, "latin1").toString()), area]),
  );
  // The folder program hasn't searched these areas for checkouts.
  for (const { path, kind } of findings) {
    if (kind === "git" && ruleAt(areas, path) === "unsaved")
      areas.set(basename(path) === ".git" && !gitFolder ? dirname(path) : path, "checkout");
  }
  if (gitFolder) areas.set(gitFolder, "saved");
  return new Map([...areas].map(([path, area]) => [path, ACCESS[area]]));
}
