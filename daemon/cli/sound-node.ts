import { Problem } from "../../common/problem.ts";

/** Ranges of faulty Node versions: from the first, up to but not including the second, which is known to be fixed. */
const FAULTY_ON_WINDOWS = [
  ["23.0.0", "24.13.1"],
  ["25.0.0", "25.9.0"],
] as const;

/** In these versions, `rmSync` crashes or silently does nothing if the path isn't ASCII (nodejs/node#61067). */
export function requireSoundNode(platform = process.platform, version = process.versions.node): void {
  const isBefore = (other: string) => version.localeCompare(other, "en", { numeric: true }) < 0;
  if (platform !== "win32" || !FAULTY_ON_WINDOWS.some(([from, until]) => !isBefore(from) && isBefore(until))) return;
  throw new Problem(
    `On Windows, Node ${version} can't delete a file whose path has a letter such as é, so tasks and undo would go wrong.`,
    "Install the current Node with `winget install OpenJS.NodeJS.LTS`. Then run `farhand-daemon install` in a new terminal.",
  );
}
