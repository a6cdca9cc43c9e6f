/**
 * The task can write to its clone's git folder, and the owner may later run git there outside the sandbox. So when the
 * task ends, the clone is disarmed: its settings and hooks are moved aside. A send-back restores them.
 */

import { existsSync, lstatSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { renameOver } from "../../common/atomic-write.ts";
import { contains } from "../policy/real-path.ts";
import { removeSync } from "../processes/remove.ts";
import { configText } from "../sandbox/git-config-text.ts";
import { filterNames, refusingFilter } from "./filters.ts";
import { gitIn } from "./git.ts";
import { readSettings } from "./git-config.ts";
import { openRepository } from "./repository.ts";

const ASIDE = ".of-task";
const PARTS = ["hooks", "config.worktree", "config"];
/** Settings that stay, because none of them can name a program. */
const HARMLESS = new RegExp(
  `^(${[
    "core\\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|longpaths|sparsecheckout(cone)?)",
    "extensions\\.(objectformat|refstorage|partialclone)",
    "remote\\..*\\.(url|fetch|promisor|partialclonefilter)",
    "branch\\..*\\.(remote|merge)",
    "user\\.(name|email)",
    "farhand\\.commitownerswork",
  ].join("|")})$`,
  "s",
);

const isThere = (path: string) => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

/** `top` is the clone, or a repository inside it. */
export async function disarm(clone: string, top: string): Promise<void> {
  for (const folder of await gitFoldersOf(clone, top)) {
    for (const path of PARTS.map((part) => join(folder, part)).filter(isThere)) {
      if (isThere(path + ASIDE)) removeSync(path, { recursive: true });
      else renameOver(path, path + ASIDE);
    }
    const settings = await readSettings(gitIn("/"), "--file", join(folder, `config${ASIDE}`), "--list");
    const config = configText([
      ...settings.filter(([key]) => HARMLESS.test(key)),
      ...filterNames(settings).flatMap((name) => (name === "lfs" ? [] : refusingFilter([], name))),
      // The owner's own global setting could name a folder among the task's files.
      ["core.hookspath", "/dev/null"],
    ]);
    writeFileSync(join(folder, "config"), config, { flag: "wx" });
  }
}

export async function rearm(clone: string, top: string): Promise<void> {
  for (const folder of await gitFoldersOf(clone, top)) {
    for (const path of PARTS.map((part) => join(folder, part)).filter((path) => isThere(path + ASIDE))) {
      removeSync(path, { recursive: true, force: true });
      renameOver(path + ASIDE, path);
    }
  }
}

async function gitFoldersOf(clone: string, top: string): Promise<string[]> {
  const repository = await openRepository(top).catch(() => undefined);
  // Git refuses a repository whose settings are broken or missing, as they are after an interruption here.
  const folders = repository ? [repository.gitFolder, repository.commonFolder] : [join(top, ".git")];
  return [...new Set(folders)].filter(
    (folder) => contains(clone, folder) && existsSync(folder) && lstatSync(folder).isDirectory(),
  );
}
