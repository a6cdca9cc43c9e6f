/**
 * `git reset --hard` and the like write a file again if only its time has changed, and fail if that file is protected.
 * Refreshing the index first shows git that the file is unchanged.
 */
import { basename } from "node:path";
import { shellWord } from "../../common/shell-word.ts";
import { contains } from "../policy/real-path.ts";
import type { View } from "./view/view.ts";

const MAX_REFRESHED = 5;
const REWRITES_FILES = /\bgit\b.*\b(reset|checkout|restore|switch)\b/;

/**
 * Returns the shell text to run before `line` in its sandbox. It refreshes the checkout where the line starts, and
 * those that the line names.
 */
export function lineToRefreshIndex(line: string, cwd: string, { rules, sources }: View): string {
  if (!REWRITES_FILES.test(line)) return "";
  const protectedPaths = [...rules.values()].flatMap(({ path, why }) => (why === "autorun" ? path : []));
  return (sources?.repositories ?? [])
    .filter((top) => contains(top, cwd) || line.includes(basename(top)))
    .filter((top) => protectedPaths.some((path) => contains(top, path)))
    .slice(0, MAX_REFRESHED)
    .map((top) => `git -C ${shellWord(top)} update-index -q --refresh >/dev/null 2>&1 </dev/null || :; `)
    .join("");
}
