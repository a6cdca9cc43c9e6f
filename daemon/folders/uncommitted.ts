/** Which of a clone's files have changes of the task's that its last commit lacks. */
import { fileAt } from "./copy.ts";
import { asText, type Name } from "./file-names.ts";
import { withoutFilters } from "./filters.ts";
import { line, orNothing } from "./git.ts";
import { readSettings } from "./git-config.ts";
import { indexOf, type Repository, statusOf } from "./repository.ts";
import type { Trees } from "./trees.ts";
import type { Work } from "./work.ts";

/**
 * `names` are files whose bytes differ from the last commit. This leaves out those that differ only in line endings or
 * by the owner's own edits.
 */
export async function leftUncommitted(
  { git, top }: Repository,
  trees: Trees,
  work: Work,
  names: Name[],
): Promise<Name[]> {
  if (names.length === 0) return names;
  const settings = withoutFilters(await readSettings(git, "--list"));
  const changed = new Set((await statusOf(git, settings)).changed);
  const flagged = new Set((await indexOf(git)).filter(({ flag }) => flag).map(({ name }) => name));
  const left = new Set(names.filter((name) => changed.has(name) || flagged.has(name)));
  if (left.size === 0 || !work.ownersWork) return [...left];

  const { tree: withOwners } = await trees.merge(work.clean, work.ownersWork, work.head);
  const modes = new Map((await trees.changes(withOwners, work.files)).map(({ name, mode }) => [name, mode]));
  for (const { name, mode, object } of await trees.changes(work.head, withOwners)) {
    if (!left.has(name)) continue;
    // Git converts the line ends as it would for a commit.
    const asCommitted = () => line(orNothing(git(["hash-object", "--", asText(name)], { settings })));
    const isAlike = modes.get(name) === mode && fileAt(top, name)?.isFile();
    if (!modes.has(name) || (isAlike && (await asCommitted()) === object)) left.delete(name);
  }
  return [...left];
}
