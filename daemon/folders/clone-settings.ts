/** The settings of the owner's repository that its clone gets. Credentials stay behind. */

import { appendFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { configText, type Setting } from "../sandbox/git-config-text.ts";
import { filterNames, refusingFilter, requiredFilter } from "./filters.ts";
import { SYSTEM_SETTINGS } from "./git.ts";
import { readSettings, settingIn } from "./git-config.ts";
import { HIDING_FILTER } from "./hidden.ts";
import { ownExcludes } from "./raw-git.ts";
import type { Repository } from "./repository.ts";

/**
 * Settings that are not copied. They describe the owner's git folder, hold or lead to credentials, or need a program
 * that a sandbox can't reach.
 */
const LEFT_BEHIND = new RegExp(
  `^(${[
    "(include|includeif|credential|http|gpg|index|gc|maintenance|sendemail|imap)\\..*",
    "core\\.(repositoryformatversion|bare|worktree|fsmonitor|splitindex|untrackedcache|sshcommand|askpass|gitproxy)",
    "core\\.(excludesfile|hookspath|sharedrepository)",
    "extensions\\.(?!partialclone$).*",
    "(commit|tag|push)\\.gpgsign|lfs\\.storage|remote\\..*\\.proxy",
    // transcrypt is exempt, because its filter needs its password.
    "(?!transcrypt\\.).*\\.[^.]*(token|password|secret|api-?key|auth)|.*\\.pat",
  ].join("|")})$`,
  "s",
);
/** The only settings that a committed-only clone gets, since any other may be private. */
const NEEDED = new RegExp(
  `^(${[
    "remote\\..*\\.(url|pushurl|fetch|promisor|partialclonefilter)|url\\..*\\.(push)?insteadof",
    "submodule\\.(.*\\.)?(url|active)|extensions\\.partialclone|user\\.(name|email)",
    "lfs\\.(url|pushurl|repositoryformatversion)|filter\\.lfs\\..*",
    "core\\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|sparsecheckout.*)",
  ].join("|")})$`,
  "s",
);
/** Where git-crypt and transcrypt keep what their filters need. */
const FILTER_FOLDERS = ["git-crypt", "crypt"];

export interface OwnersSettings {
  /** The settings of the repository itself and of its worktree. */
  own: Setting[];
  /** Every setting in effect there, including global and system ones. */
  all: Setting[];
}

export async function settingsOf({ git, gitFolder }: Repository): Promise<OwnersSettings> {
  const ofWorktree = join(gitFolder, "config.worktree");
  const [all, ...own] = await Promise.all([
    readSettings(git, "--list"),
    readSettings(git, "--local", "--list"),
    existsSync(ofWorktree) ? readSettings(git, "--file", ofWorktree, "--list") : [],
  ]);
  return { own: own.flat(), all };
}

interface Carrying {
  original: Repository;
  settings: OwnersSettings;
  committedOnly: boolean;
  /** Filters that the clone can't run. It has their files in committed form. */
  lacking: string[];
  more: Setting[];
}

/** Replaces the config file of the clone at `top`. */
export function writeSettings(top: string, { original, settings, committedOnly, lacking, more }: Carrying): void {
  const { own, all } = settings;
  const isOfLacking = (key: string) => lacking.some((name) => key.startsWith(`filter.${name}.`));
  const carried = own
    .filter(([key]) => !LEFT_BEHIND.test(key) && !isOfLacking(key) && (!committedOnly || NEEDED.test(key)))
    .map(([key, value]): Setting => {
      const isRelativeRemote = /^remote\..*url$/s.test(key) && /^\.\.?([/\\]|$)/.test(value);
      return [withoutCredentials(key), isRelativeRemote ? resolve(original.top, value) : withoutCredentials(value)];
    });
  const inherited = all.filter(
    ([key]) => all.filter(([other]) => other === key).length > own.filter(([other]) => other === key).length,
  );
  const config = configText([
    ["core.repositoryformatversion", "1"],
    ["extensions.objectformat", original.objectFormat],
    ["core.logallrefupdates", "true"],
    // Other sandboxed jobs have this off, because they can't write a repository's settings.
    ["branch.autosetupmerge", "true"],
    ...all.filter(([key]) => key === "user.name" || key === "user.email"),
    ...carried,
    ...filterNames(all).flatMap((name) =>
      lacking.includes(name) ? refusingFilter(inherited, name) : requiredFilter(all, name),
    ),
    ...SYSTEM_SETTINGS,
    ...HIDING_FILTER,
    ...more,
  ]);
  writeFileSync(join(top, ".git", "config"), config);
}

/**
 * Gives a clone the filters that the owner has set up since it was made. A committed-only clone instead gets stand-ins
 * that refuse changes to the filtered files.
 */
export async function addNewFilters(
  clone: Repository,
  original: Repository,
  { own, all }: OwnersSettings,
  committedOnly: boolean,
): Promise<void> {
  const had = await settingsOf(clone);
  const added = filterNames(all).filter((name) => !settingIn(had.own, `filter.${name}.required`));
  if (added.length === 0) return;
  const isNeeded = (key: string) =>
    key.startsWith("transcrypt.") || added.some((name) => key.startsWith(`filter.${name}.`));
  const settings = committedOnly
    ? added.flatMap((name) => refusingFilter(had.all, name))
    : [...own.filter(([key]) => isNeeded(key)), ...added.flatMap((name) => requiredFilter(all, name))];
  appendFileSync(join(clone.commonFolder, "config"), `\n${configText(settings)}`);
  if (!committedOnly) await copyFilterFolders(original, clone.top);
}

/** Takes the user names, passwords and queries out of the addresses in a text. An ssh address keeps its user. */
export const withoutCredentials = (text: string) =>
  text
    .replace(/\b(https?:\/\/)[^\s/]*@/g, "$1")
    .replace(/\b(\w+:\/\/[^\s/:@]*):[^\s/]*@/g, "$1@")
    .replace(/\b(https?:\/\/[^\s?"]*)\?[^\s"]*/g, "$1");

/** Copies the files of the git folder that say what is ignored, filtered, sparse or shallow. */
export async function copyGitFiles(original: Repository, top: string, committedOnly: boolean): Promise<void> {
  const { commonFolder, gitFolder } = original;
  await copyGitFile(commonFolder, "shallow", top);
  await copyGitFile(gitFolder, "info/sparse-checkout", top);
  mkdirSync(join(top, ".git", "info"), { recursive: true });
  if (committedOnly) return;
  await copyGitFile(commonFolder, "info/attributes", top);
  await copyFilterFolders(original, top);
  writeFileSync(join(top, ".git", "info", "exclude"), await ownExcludes(original));
}

async function copyFilterFolders({ commonFolder, gitFolder }: Repository, top: string): Promise<void> {
  for (const name of FILTER_FOLDERS)
    for (const folder of new Set([commonFolder, gitFolder])) await copyGitFile(folder, name, top);
}

async function copyGitFile(folder: string, name: string, top: string): Promise<void> {
  const [from, to] = [join(folder, name), join(top, ".git", name)];
  if (!existsSync(from)) return;
  mkdirSync(dirname(to), { recursive: true });
  // On Windows, `cpSync` of Node 22 and 24 crashes or copies nothing if a path isn't ASCII.
  await cp(from, to, { recursive: true, dereference: true });
}
