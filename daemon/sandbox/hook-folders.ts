/** Git silently skips a hook that it can't see, so the owner's hooks must be readable wherever they are kept. */

import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import { contains } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { trace } from "../policy/trace.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { programPath } from "../processes/programs.ts";

const GIT_TIMEOUT_MS = 2000;
const MAX_SUBMODULES = 32;
const HOOK_NAME =
  /^((pre|post)-(applypatch|checkout|commit|merge|push|rebase|rewrite)|(prepare-)?commit-msg|applypatch-msg)/;

/**
 * The hooks that git would run in `cwd` and that lie outside its checkout. A job can make a repository whose settings
 * point anywhere, so only a program named like a hook counts, or a folder that holds one.
 */
export async function outsideHooks(cwd: string): Promise<string[]> {
  const own = await hooksOf(cwd);
  const listed = [...textOf(join(cwd, ".gitmodules")).matchAll(/^\s*path\s*=\s*(.*\S)/gm)].slice(0, MAX_SUBMODULES);
  const ofSubmodules = await Promise.all(listed.map(([, path = ""]) => hooksOf(join(cwd, path), cwd)));
  return [...new Set([...own, ...ofSubmodules.flat()])];
}

/** `around` is the checkout that a submodule lies in. */
async function hooksOf(cwd: string, around?: string): Promise<string[]> {
  const [top, folder] = await askGit(
    cwd,
    "rev-parse",
    "--path-format=absolute",
    "--show-toplevel",
    "--git-path",
    "hooks",
  )
    .catch(async () => ["", ...(await askGit("/", "config", "--type=path", "core.hooksPath"))])
    .catch(() => []);
  if (!folder || !isAbsolute(folder)) return [];
  const hooks = namesIn(folder)
    .map((name) => join(folder, name))
    .filter(isHook);
  if (hooks.length === 0) return [];
  const isOutside = (path: string) => !top || !contains(around ?? top, path);
  const targets = hooks.flatMap((hook) => {
    const { real, links } = trace(hook);
    // The view follows a link only if it lies where no job can write, and so is the owner's.
    return links.length === 0 ? [] : isHook(real) ? real : hook;
  });
  return [folder, ...targets].filter((path) => isOutside(path) && !path.endsWith(".git/hooks"));
}

function isHook(path: string): boolean {
  const { stats } = trace(path);
  return HOOK_NAME.test(basename(path)) && stats?.isFile() === true && (stats.mode & 0o100) !== 0;
}

/** Only for questions that run none of a repository's programs. */
async function askGit(cwd: string, ...args: string[]): Promise<string[]> {
  const env = { ...inheritedEnvironment(), PATH: programPath() };
  return (await promisify(execFile)("git", args, { cwd, env, timeout: GIT_TIMEOUT_MS })).stdout.split("\n");
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).filter((name) => !name.endsWith(".sample"));
  } catch {
    // Git finds no hooks there either.
    return [];
  }
}
