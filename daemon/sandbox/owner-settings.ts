/** The few of the owner's git settings that ordinary work needs, copied out of files that also hold credentials. */

import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expandHome } from "../policy/policy.ts";
import { textOf } from "../policy/small-file.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { programPath } from "../processes/programs.ts";
import { outsideHooks } from "./hook-folders.ts";
import { configHome, inHome } from "./toolchains/owner-folders.ts";

const GIT_TIMEOUT_MS = 2000;
const GIT_KEYS = String.raw`^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile|attributesfile|hookspath)|pull\.(rebase|ff)|(filter|hook)\..*|merge\..*\.driver)$`;
const FOR_OUTSIDERS = /^((user|init|pull|filter\.lfs)\.[^.]*|core\.(autocrlf|eol))$/;

export interface OwnerSettings {
  git: [key: string, value: string][];
  /** What the owner's git ignores everywhere. */
  ignored: string;
  /** The attributes, such as filters, that the owner's git applies everywhere. */
  attributes: string;
  /** Files and folders outside the checkout that hold its hooks. */
  hooks: string[];
}

/** Changes when the main files of settings do. */
export function settingsStamp(): string {
  const files = [inHome(".gitconfig"), join(configHome(), "git/config")];
  return files.map((file) => attempt(() => statSync(file, { throwIfNoEntry: false })?.ctimeMs)).join();
}

/** `cwd` matters to git, where an identity may depend on the folder. */
export async function readOwnerSettings(cwd: string): Promise<OwnerSettings> {
  const hooks = outsideHooks(cwd);
  const git = await askGit(cwd)
    .catch(() => askGit("/"))
    .catch(() => []);
  const fileIn = (setting: string, usual: string) =>
    textOf(expandHome(git.findLast(([key]) => key === setting)?.[1] ?? join(configHome(), usual)));
  return {
    git: git.filter(([key]) => key !== "core.excludesfile" && key !== "core.attributesfile"),
    ignored: fileIn("core.excludesfile", "git/ignore"),
    attributes: fileIn("core.attributesfile", "git/attributes"),
    hooks: await hooks,
  };
}

/**
 * An outsider's job gets none of the owner's hooks, ignore lists or commands, which may be private. Git LFS is the
 * exception.
 */
export async function readSettingsForOutsiders(cwd: string): Promise<OwnerSettings> {
  const { git } = await readOwnerSettings(cwd);
  return { git: git.filter(([key]) => FOR_OUTSIDERS.test(key)), ignored: "", attributes: "", hooks: [] };
}

/** Reading settings runs none of a repository's programs. It fails if nothing matches. */
async function askGit(cwd: string): Promise<OwnerSettings["git"]> {
  const { stdout } = await promisify(execFile)(
    "git",
    ["config", "--global", "--includes", "--null", "--get-regexp", GIT_KEYS],
    { cwd, env: { ...inheritedEnvironment(), PATH: programPath() }, timeout: GIT_TIMEOUT_MS },
  );
  return stdout.split("\0").flatMap((entry) => {
    const [key, ...value] = entry.split("\n");
    return key ? [[key, value.join("\n")]] : [];
  });
}

function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    // A setting that can't be read counts as unset.
    return undefined;
  }
}
