/** Finds commits that a branch already has under other ids, because another task that held them too has replayed them. */
import { line, lines } from "./git.ts";
import type { Trees } from "./trees.ts";

const MAX_SEARCHED = 1000;
/** The fields that identify a commit. Replaying it changes the id, but keeps the dates, emails and subject. */
const MARKS = "%H %at %ct %ae %ce %s";

/** Those of the commits that have a copy among the commits of `head` since `fork`. */
export async function copiedTo({ git }: Trees, commits: string[], head: string, fork: string): Promise<string[]> {
  const marked = async (...range: string[]) =>
    (await lines(git(["rev-list", "--no-merges", `--max-count=${MAX_SEARCHED}`, `--format=${MARKS}`, ...range])))
      .filter((entry) => !entry.startsWith("commit "))
      .map((entry) => ({ id: entry.slice(0, entry.indexOf(" ")), marks: entry.slice(entry.indexOf(" ")) }));
  // Two tasks may commit in the same second with the same message, so the changes must match too.
  const changeOf = async (id: string) => {
    const input = await git(["diff-tree", "-p", "-U0", "--full-index", "--root", id]);
    return (await line(git(["patch-id", "--stable"], { input }))).split(" ")[0];
  };
  const [own, others] = await Promise.all([marked("--no-walk", ...commits), marked(head, `^${fork}`)]);
  const copied: string[] = [];
  for (const { id, marks } of own) {
    for (const other of others.filter((other) => other.marks === marks))
      if ((await changeOf(id)) === (await changeOf(other.id))) copied.push(id);
  }
  return copied;
}
