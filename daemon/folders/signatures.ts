import { line } from "./git.ts";
import type { PlannedPart } from "./land-plan.ts";

/**
 * How many of the landed commits are unsigned even though the task signed its own. Landing created those commits, and
 * the folder program has no signing key.
 */
export async function countUnsigned({ meeting, work, commits }: PlannedPart): Promise<number> {
  if (!commits || !work.head) return 0;
  const { git } = meeting.trees;
  const [headers = ""] = (await git(["cat-file", "commit", work.head])).toString("latin1").split("\n\n", 1);
  if (!/^gpgsig/m.test(headers)) return 0;
  const earlier = [work.head, commits.from].filter(Boolean);
  return Number(await line(git(["rev-list", "--count", commits.to, "--not", ...earlier])));
}
