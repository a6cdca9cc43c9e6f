/**
 * Where task folders, temporary folders and package caches are. On macOS jobs see them at their real paths, and a space
 * in a path breaks node-gyp, autoconf and many a Makefile. So there they are kept out of "Application Support".
 */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, realpathSync, renameSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { farhandHome } from "../../common/home.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";

const usualHome = () => farhandHome({ ...process.env, FARHAND_HOME: "" });
const real = (path: string) => (existsSync(path) ? realpathSync.native(path) : path);
const macosWorkRoot = () => real(join(real(homedir()), ".farhand"));

/** Undefined if work folders can stay in FARHAND_HOME. */
function workRootOf(home: string): string | undefined {
  if (process.platform !== "darwin" || !/\s/.test(real(home))) return undefined;
  if (real(home) === real(usualHome())) return macosWorkRoot();
  return join(macosWorkRoot(), createHash("sha256").update(real(home)).digest("hex").slice(0, 8));
}

/** The folders of Farhand's state, which no job may touch. They include those of a daemon in the usual place. */
export function stateFolders(home: string): string[] {
  return [home, usualHome(), ...(process.platform === "darwin" ? [macosWorkRoot()] : [])];
}

/** A task's folder never moves, because the brain and the task's own files name its path. */
export function taskFolder(home: string, scope: string): string {
  const [inHome, root] = [join(home, "folders", scope), workRootOf(home)];
  return root && !existsSync(inHome) ? join(root, "folders", scope) : inHome;
}

const SHARED = ["scopes", "caches"] as const;

export function sharedFolder(home: string, name: (typeof SHARED)[number]): string {
  const [inHome, root] = [join(home, "daemon", name), workRootOf(home)];
  return root && !existsSync(inHome) ? join(root, name) : inHome;
}

/** Moves the shared folders out of FARHAND_HOME if its path has a space. Does nothing while a keeper may be running. */
export function moveSharedFolders({ home, keepers }: { home: string; keepers: string }): void {
  const root = workRootOf(home);
  if (!root || readdirSync(keepers).some((name) => name.endsWith(".lock"))) return;
  for (const folder of SHARED.map((name) => join(home, "daemon", name)).filter((path) => existsSync(path))) {
    try {
      mkdirSync(root, { recursive: true, mode: 0o700 });
      renameSync(folder, join(root, basename(folder)));
    } catch (error) {
      log.warn(`Can't move ${folder} to ${root}: ${messageOf(error)}. It stays in use where it is.`);
    }
  }
}
