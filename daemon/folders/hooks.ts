/** Gives a clone the owner's hooks. Git silently skips a hook that it can't find, so none may be left dangling. */
import { existsSync, lstatSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join, resolve } from "node:path";
import { shellWord } from "../../common/shell-word.ts";
import { expandHome } from "../policy/policy.ts";
import { contains, isFolder, relativeName } from "../policy/real-path.ts";
import { trace } from "../policy/trace.ts";
import { removeSync } from "../processes/remove.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import type { Repository } from "./repository.ts";

interface Carried {
  settings: Setting[];
  notes: string[];
}

/** Gives a committed-only clone the hooks that are among its own files. */
export function carryCommittedHooks(original: Repository, top: string, hooksPath: string | undefined): Carried {
  const usual = join(top, ".git", "hooks");
  mkdirSync(usual, { recursive: true });
  const inClone = (path: string) => {
    const { real } = trace(path);
    const isOfProject = contains(original.top, real) && !contains(join(original.top, ".git"), real);
    const own = join(top, relativeName(original.top, real));
    return isOfProject && existsSync(own) ? own : undefined;
  };
  const folder = hooksPath ? resolve(original.top, expandHome(hooksPath)) : join(original.commonFolder, "hooks");
  const committed = inClone(folder);
  if (committed) return { settings: [["core.hookspath", relativeName(top, committed) || "."]], notes: [] };
  for (const name of isFolder(folder) ? readdirSync(folder) : []) {
    const script = inClone(join(folder, name));
    removeSync(join(usual, name), { recursive: true, force: true });
    if (script) symlinkSync(relativeName(usual, script), join(usual, name));
  }
  return { settings: [], notes: [] };
}

/** `hooksPath` is the owner's setting, if they have one. The clone's files must be there already. */
export async function carryHooks(
  original: Repository,
  top: string,
  hooksPath: string | undefined,
  workspaces: string[],
): Promise<Carried> {
  const usual = join(top, ".git", "hooks");
  mkdirSync(usual, { recursive: true });
  const folder = hooksPath
    ? trace(resolve(original.top, expandHome(hooksPath))).real
    : join(original.commonFolder, "hooks");
  const useFolder = (path: string): Setting[] => (hooksPath ? [["core.hookspath", path]] : []);

  const names = isFolder(folder) ? readdirSync(folder).filter((name) => !name.endsWith(".sample")) : [];
  const isOutOfReach = (name: string) => !existsSync(join(folder, name));
  if (!hooksPath || contains(original.commonFolder, folder) || names.some(isOutOfReach)) {
    const notes: string[] = [];
    for (const name of names)
      notes.push(...(await copyHook(join(folder, name), join(usual, name), original.top, top, workspaces)));
    return { settings: useFolder(".git/hooks"), notes };
  }
  // The sandbox lets jobs read a folder of hooks outside the checkout.
  if (!contains(original.top, folder)) return { settings: useFolder(folder), notes: [] };

  const inCheckout = relativeName(original.top, folder) || ".";
  // An ignored folder of hooks, such as husky's, may have been left out of the clone. A committed link could lead anywhere.
  const target = join(top, inCheckout);
  if (isFolder(folder) && !existsSync(target) && trace(target).links.length === 0) {
    await cp(folder, target, { recursive: true, verbatimSymlinks: true });
  }
  return { settings: useFolder(inCheckout), notes: [] };
}

/** Returns what the Worker must be told. */
async function copyHook(
  hook: string,
  target: string,
  originalTop: string,
  top: string,
  workspaces: string[],
): Promise<string[]> {
  const { real, stats } = trace(hook);
  removeSync(target, { recursive: true, force: true });
  const inCheckout =
    contains(originalTop, real) &&
    !contains(join(originalTop, ".git"), real) &&
    join(top, relativeName(originalTop, real));
  if (inCheckout && lstatSync(inCheckout, { throwIfNoEntry: false })) {
    symlinkSync(relativeName(join(target, ".."), inCheckout), target);
  } else if (stats) {
    await cp(real, target, { recursive: true, verbatimSymlinks: true });
  } else if (!workspaces.some((workspace) => contains(workspace, real))) {
    const cause = `The owner's git hook ${hook} leads to ${real}, which the sandbox doesn't have, so that hook refuses everything.`;
    const remedy = "The owner can list that path under `read` in a sandbox profile.";
    const script = `[ ! -x ${shellWord(real)} ] || exec ${shellWord(real)} "$@"\necho ${shellWord(`${cause} ${remedy}`)} >&2\nexit 1`;
    writeFileSync(target, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    return [`${cause} ${remedy}`];
  }
  return [];
}
