/**
 * A clone has the owner's uncommitted changes among its files. A hook takes them out of each commit that the task makes,
 * so they are neither pushed nor accepted. A task that was asked to commit them turns that off with a setting.
 */
import { mkdirSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { shellWord } from "../../common/shell-word.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import { type Checkpoint, isReadable, updateIndex } from "./checkpoint.ts";
import { copyObjects } from "./commits.ts";
import { filterNames, requiredFilter, withoutFilters } from "./filters.ts";
import { type Git, line, repositoryAt } from "./git.ts";
import { readSettings, settingIn } from "./git-config.ts";
import type { Original } from "./original.ts";
import { scratchFolder } from "./raw-git.ts";
import { headOf, isFolderName } from "./repository.ts";
import { finderAmong } from "./spellings.ts";
import type { Trees } from "./trees.ts";

export const MAY_COMMIT_OWNERS_WORK = "farhand.commitownerswork";
const HOOKS_FOLDER = ".git/farhand-hooks";
const OWNERS_HOOKS = "farhand.hookspath";
const HOOKS =
  `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
  pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc`.split(/\s+/);

/** The pre-commit hook. It reverses the owner's change in each staged file that they had changed. */
const TAKE_OUT = `blob() { git rev-parse -q --verify "$1:$path"; }
without() {
  [ -n "$before" ] && git cat-file blob "$1" >"$work/s" && git cat-file blob "$theirs" >"$work/t" &&
    git cat-file blob "$before" >"$work/b" && git merge-file -q "$work/s" "$work/t" "$work/b" && git hash-object -w --no-filters "$work/s"
}
renamed() {
  git diff-index --cached -M -z --name-status --diff-filter=R "$owners" | tr '\\0' '\\n' | grep -A1 -Fx -- "$path" | sed -n 2p | grep .
}
work=$(mktemp -d "\${TMPDIR:-/tmp}/merge.XXXXXX") || exit
parent=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)
[ "$(git config --bool ${MAY_COMMIT_OWNERS_WORK})" = true ] && owners=$start
git cat-file -e "$owners" || { echo "The record of the owner's uncommitted work is gone, so leave your changes uncommitted." >&2; exit 1; }
git diff-index --cached --quiet "$parent"; had_changes=$?
git diff-tree -r -z --name-only "$start" "$owners" |
  { grep -zFxf <(git diff-index --cached -z --name-only "$parent" | tr '\\0' '\\n') || true; } | while IFS= read -r -d '' path; do
    before=$(blob "$start") theirs=$(blob "$owners") staged=$(blob :0) committed=$(blob "$parent")
    # The owner may have committed their change since, and the task have fetched it.
    if [ "$committed" != "$before" ]; then
      [ -n "$committed" ] && [ -n "$before" ] && [ -n "$theirs" ] || continue
      bare=$(without "$committed") && [ "$bare" != "$committed" ] && continue
    fi
    if [ "$staged" = "$theirs" ]; then git --literal-pathspecs reset -q "$parent" -- "$path" || exit; continue; fi
    [ -n "$theirs" ] || continue
    if [ -z "$staged" ]; then path=$(renamed) && staged=$(blob :0) || continue; fi
    if ours=$(without "$staged"); then
      git update-index --cacheinfo "$(git --literal-pathspecs ls-files --stage -- "$path" | cut -c 1-6)" "$ours" "$path" || exit
    else
      echo "Your change to $path can't be separated from the owner's uncommitted work there. Leave that file uncommitted." >&2
      echo "Only if the owner asked you to commit their work too, run: git config ${MAY_COMMIT_OWNERS_WORK} true" >&2
      exit 1
    fi
  done || exit 1
rm -r "$work"
if [ "$had_changes" != 0 ] && git diff-index --cached --quiet "$parent" && ! git rev-parse -q --verify MERGE_HEAD >/dev/null; then
  echo "Nothing was committed: all that was staged is the owner's uncommitted work, which is left out of your commits." >&2
  echo "Only if the owner asked you to commit their work, run: git config ${MAY_COMMIT_OWNERS_WORK} true" >&2
  exit 1
fi`;

/**
 * Records the owner's uncommitted changes, and keeps them out of the commits made at `top`. Returns whether there are any.
 * `trees` is for a clone that is brought up to date, which may have commits of its own.
 */
export async function guardOwnersWork(
  original: Original,
  top: string,
  checkpoint: Checkpoint,
  trees?: Trees,
): Promise<boolean> {
  const ownersHead = checkpoint.read("head").toString().trim();
  const clone = repositoryAt(top);
  const start = (trees && (await headOf(clone))) || ownersHead;
  let owners = await asIfCommitted(original, ownersHead, join(top, ".git", "objects"));
  if (owners && trees) {
    owners = (await trees.merge(ownersHead, owners, start)).tree;
    // The hook can read only the clone's own objects.
    await copyObjects(clone, [owners], start === ownersHead && !original.head ? [] : [start]);
  }
  const hasAny = owners !== undefined && owners !== (await line(clone(["rev-parse", `${start}^{tree}`])));
  checkpoint.write("owners", (hasAny && owners) || "");
  checkpoint.write("clean", start);

  const settings = await readSettings(clone, "--type=path", "--get-regexp", "^(core|farhand)\\.hookspath$");
  const inUse = settingIn(settings, "core.hookspath") ?? ".git/hooks";
  if (!hasAny && inUse !== HOOKS_FOLDER) return false;
  const ownersHooks = inUse === HOOKS_FOLDER ? (settingIn(settings, OWNERS_HOOKS) ?? ".git/hooks") : inUse;
  mkdirSync(join(top, HOOKS_FOLDER), { recursive: true });
  for (const name of HOOKS) {
    const hook = shellWord(posix.join(ownersHooks, name));
    const first = hasAny && name === "pre-commit" ? `start=${start} owners=${owners}\n${TAKE_OUT}\n` : "";
    writeFileSync(
      join(top, HOOKS_FOLDER, name),
      `#!/usr/bin/env bash\n${first}[ ! -x ${hook} ] || exec ${hook} "$@"\n`,
      { mode: 0o755 },
    );
  }
  await clone(["config", "--replace-all", OWNERS_HOOKS, ownersHooks]);
  await clone(["config", "--replace-all", "core.hooksPath", HOOKS_FOLDER]);
  return hasAny;
}

/** The tree that committing all of the owner's files would make. Undefined if no file has changed. */
async function asIfCommitted({ repository, status, settings, isHidden }: Original, start: string, objects: string) {
  const { top } = repository;
  const changed = status.changed.filter((name) => !isFolderName(name) && !isHidden(name));
  if (changed.length === 0) return undefined;
  const find = finderAmong(changed);
  const build = async (filters: Setting[]) => {
    const all: Setting[] = [
      ["core.sparseCheckout", "false"],
      ["core.splitIndex", "false"],
      ["index.sparse", "false"],
      ["lfs.storage", scratchFolder()],
      ...filters,
    ];
    const env = { GIT_INDEX_FILE: join(scratchFolder(), "index"), GIT_OBJECT_DIRECTORY: objects };
    const git: Git = (args, options) => repository.git(args, { ...options, env, settings: all });
    await git(["read-tree", start]);
    await updateIndex(
      git,
      changed.filter((name) => !find(top, name)),
      changed.filter((name) => find(top, name) && isReadable(top, name)),
    );
    return line(git(["write-tree", "--missing-ok"]));
  };
  const required = filterNames(settings.all).flatMap((name) => requiredFilter(settings.all, name));
  // A filter that fails here also keeps its files from being committed in the clone.
  return build(required).catch(() => build(withoutFilters(settings.all)));
}
