/**
 * Raw git works on the exact bytes of files. It has no filters or line-ending conversion, which would alter parts of
 * the owner's files that nobody edited. It has its own git folder, so a task's settings can't affect it.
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

/** The settings in which git records what the file system supports. */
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
 * Returns a way to run raw git, set up like `repository`. Pass undefined if there is none, as when a task has destroyed
 * it. Merge drivers are programs, so use `withMergeDrivers` only with the owner's repository.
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
