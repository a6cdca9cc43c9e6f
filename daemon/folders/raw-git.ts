/**
 * Git on the bytes of files as they are. Filters and the changing of line ends would alter the owner's files outside an
 * edit. It has a git folder of its own, so a task's settings have no say in it.
 */
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { textOf } from "../policy/small-file.ts";
import { removeSync } from "../processes/remove.ts";
import { makeTemporaryFolder } from "../processes/temporary-folder.ts";
import { configText } from "../sandbox/git-config-text.ts";
import { type Git, gitIn } from "./git.ts";
import { readSettings, settingIn } from "./git-config.ts";
import type { Repository } from "./repository.ts";

/** What git has found out about the file system. */
const FILE_SYSTEM_KEYS = ["core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode"];

let scratch: string | undefined;

/** A new folder that lasts until the program ends. */
export function scratchFolder(): string {
  if (!scratch) {
    const folder = makeTemporaryFolder("folder");
    process.on("exit", () => removeSync(folder, { recursive: true, force: true }));
    scratch = folder;
  }
  return mkdtempSync(join(scratch, "part-"));
}

/** What a repository ignores besides its .gitignore files and the owner's global list. */
export async function ownExcludes({ git, top, commonFolder }: Repository): Promise<string> {
  const file = settingIn(
    await readSettings(git, "--local", "--type=path", "--get-regexp", "^core\\.excludesfile$"),
    "core.excludesfile",
  );
  return `${file ? textOf(resolve(top, file)) : ""}\n${textOf(join(commonFolder, "info", "exclude"))}`;
}

interface Places {
  workTree: string;
  index?: string;
  /** Where new objects go. */
  objects?: string;
}

export type RawGit = (places: Places) => Git;

/**
 * Gives a way to run raw git, set up like `repository`. That is left out if a task has destroyed it.
 * Merge drivers are programs, so they may come only from the owner's repository.
 */
export async function rawGit(repository: Repository | undefined, { withMergeDrivers = false } = {}): Promise<RawGit> {
  const folder = scratchFolder();
  const [settings, excludes] = repository
    ? await Promise.all([readSettings(repository.git, "--list"), ownExcludes(repository)])
    : [[], ""];
  for (const name of ["refs", "objects", "info"]) mkdirSync(join(folder, name));
  writeFileSync(join(folder, "HEAD"), "ref: refs/heads/none\n");
  const attributes = repository && withMergeDrivers ? textOf(join(repository.commonFolder, "info", "attributes")) : "";
  writeFileSync(
    join(folder, "info", "attributes"),
    `${attributes}\n* -text -eol -filter -ident -working-tree-encoding\n`,
  );
  writeFileSync(join(folder, "info", "exclude"), excludes);
  const config = configText([
    ["core.repositoryformatversion", "1"],
    ["extensions.objectformat", repository?.objectFormat ?? "sha1"],
    ...settings.filter(
      ([key]) =>
        FILE_SYSTEM_KEYS.includes(key) || (withMergeDrivers && /^merge\.(.*\.driver|directoryrenames)$/s.test(key)),
    ),
    ["core.autocrlf", "false"],
    ["core.splitindex", "false"],
    ["core.checkstat", "default"],
    ["core.trustctime", "true"],
    ["core.quotepath", "false"],
  ]);
  writeFileSync(join(folder, "config"), config);
  return ({ workTree, index, objects }) =>
    gitIn(workTree, [`--git-dir=${folder}`, "--work-tree=."], {
      ...(index && { GIT_INDEX_FILE: index }),
      ...(objects && { GIT_OBJECT_DIRECTORY: objects }),
    });
}
