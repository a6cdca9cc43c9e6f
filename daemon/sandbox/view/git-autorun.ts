/** The autorun files that git's settings name: hooks wherever they are kept, and the files that the settings include. */
import { createHash } from "node:crypto";
import { readdirSync, type Stats } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { mayNameProgram, parseGitSettings } from "../../policy/git-settings.ts";
import { onDisk } from "../../policy/raw-path.ts";
import { contains } from "../../policy/real-path.ts";
import { textOf } from "../../policy/small-file.ts";
import type { Trace } from "../../policy/trace.ts";
import type { Setting } from "../git-config-text.ts";
import { submodulesIn } from "./git-index.ts";
import { gitFoldersOf } from "./repository.ts";

/** These limits apply to each repository, and separately to the owner's global settings. */
const MAX_SETTINGS_FILES = 50;
const MAX_HOOKS_FOLDERS = 20;
const MAX_UNSEARCHED_REPOSITORIES = 200;
const MAX_REMEMBERED = 50_000;
/** A file that changed more recently than this may change again and keep its time, so it isn't cached. */
const CLOCK_TICK_MS = 2000;
const INCLUDE = /^include(if\..*)?\.path$/s;
const HOOK =
  /^((pre|post)-[a-z-]+|(prepare-)?commit-msg|applypatch-msg|update|proc-receive|push-to-checkout|reference-transaction|sendemail-validate|fsmonitor-watchman|p4-[a-z-]+)$/i;

export interface Autorun {
  path: string;
  /**
   * "generated" has an autorun name, but lies among a project's dependencies or build output. "hooks" is a folder of
   * hooks, and "hooks-in-use" is the one that the settings surely choose. "unlisted" is a folder that couldn't be searched.
   */
  kind: "named" | "generated" | "hook" | "hooks" | "hooks-in-use" | "settings" | "unlisted";
  /** Only for settings: a digest of those that may name a program. Empty if there are none. */
  digest?: string;
}

interface SettingsFile {
  digest: string;
  /** The settings that lead to other files. */
  leads: Setting[];
}

interface Reading {
  files: Autorun[];
  /** `isSure` is false if the value came through an `includeIf`, whose condition isn't evaluated. */
  hooksPaths: { value: string; isSure: boolean }[];
}

type Tracer = (path: string) => Trace;

export class GitAutorun {
  readonly #files = new Remembered(readSettingsFile);
  readonly #hooks = new Remembered(hookNamesIn);
  readonly #submodules = new Remembered(submodulesIn);

  /**
   * `repositories` are .git folders or files, or bare repositories. A relative `core.hooksPath` in the global settings
   * counts as in use only in the `favoured` checkouts, because a folder in use is made if it is missing.
   */
  of(repositories: string[], trace: Tracer, favoured: string[] = []): Autorun[] {
    const global = this.#read(globalFiles(), trace);
    const absolute = global.hooksPaths.filter(({ value }) => isAbsolute(value));
    const found = [...global.files, ...absolute.flatMap(({ value, isSure }) => this.#in(value, "/", isSure, trace))];
    const relative = global.hooksPaths.filter((path) => !absolute.includes(path));
    const known = new Set(repositories);
    const limit = known.size + MAX_UNSEARCHED_REPOSITORIES;
    // The loop also visits the repositories that it adds.
    for (const path of known) {
      const top = basename(path) === ".git" ? dirname(path) : path;
      const { own, common } = gitFoldersOf(path, trace);
      // `git status` obeys each submodule's settings, even in a folder that isn't searched, such as node_modules.
      const index = trace(`${own}/index`);
      for (const name of index.stats?.isFile() ? this.#submodules.get(index.real, index.stats) : []) {
        const inner = join(top, name, ".git");
        if (known.size < limit && !known.has(inner) && trace(inner).stats) known.add(inner);
      }
      const { files, hooksPaths } = this.#read([`${common}/config`, `${own}/config.worktree`], trace);
      const all = [...relative, ...hooksPaths].slice(-MAX_HOOKS_FOLDERS);
      const inUse = (favoured.includes(top) ? all : hooksPaths).findLast(({ isSure }) => isSure);
      found.push(...files, ...this.#hooksIn(`${common}/hooks`, trace));
      for (const each of all) found.push(...this.#in(resolve(top, each.value), top, each === inUse, trace));
    }
    return found;
  }

  /** The real paths of a repository's files of settings, and of all that they include. */
  settingsOf(repository: string, trace: Tracer): { own: string[]; included: string[] } {
    const { own, common } = gitFoldersOf(repository, trace);
    const paths = [`${common}/config`, `${own}/config.worktree`];
    const all = this.#read(paths, trace).files.map(({ path }) => path);
    return { own: paths, included: all.filter((path) => !paths.includes(path)).map((path) => trace(path).real) };
  }

  /** Like `settingsOf`, for the system's settings and the owner's global ones. */
  globalSettings(trace: Tracer): string[] {
    return this.#read(globalFiles(), trace).files.map(({ path }) => trace(path).real);
  }

  /** The hooks that a `core.hooksPath` of `folder` enables for the checkout at `top`. */
  #in(folder: string, top: string, isInUse: boolean, trace: Tracer): Autorun[] {
    // Each of husky's hooks in "_" runs the script of the same name in the folder above.
    const folders = basename(folder) === "_" ? [folder, dirname(folder)] : [folder];
    return folders.flatMap((path): Autorun[] => {
      const hooks = this.#hooksIn(path, trace);
      // Protecting that folder would make the whole checkout read-only.
      if (contains(trace(path).real, top)) return hooks;
      return [{ path, kind: isInUse ? "hooks-in-use" : "hooks" }, ...hooks];
    });
  }

  #hooksIn(folder: string, trace: Tracer): Autorun[] {
    const { real, stats } = trace(folder);
    const names = stats?.isDirectory() ? this.#hooks.get(real, stats) : [];
    return names.map((name) => ({ path: join(folder, name), kind: "hook" }));
  }

  #read(paths: string[], trace: Tracer): Reading {
    const reading: Reading = { files: [], hooksPaths: [] };
    const visit = (path: string, isSure: boolean) => {
      if (reading.files.length >= MAX_SETTINGS_FILES) return;
      const { real, stats } = trace(path);
      const { digest, leads } = stats?.isFile() ? this.#files.get(real, stats) : { digest: "", leads: [] };
      reading.files.push({ path, kind: "settings", digest });
      for (const [key, written] of leads) {
        const value = written.replace(/^~(?=\/|$)/, () => homedir());
        if (INCLUDE.test(key)) visit(resolve(dirname(path), value), isSure && key === "include.path");
        else reading.hooksPaths.push({ value, isSure });
      }
    };
    for (const path of paths) visit(path, true);
    return reading;
  }
}

function globalFiles(): string[] {
  const { GIT_CONFIG_SYSTEM, GIT_CONFIG_GLOBAL, XDG_CONFIG_HOME } = process.env;
  const usual = [join(XDG_CONFIG_HOME || join(homedir(), ".config"), "git/config"), join(homedir(), ".gitconfig")];
  const systems = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];
  return [...systems, GIT_CONFIG_SYSTEM ?? "", ...usual, GIT_CONFIG_GLOBAL ?? ""].filter(isAbsolute);
}

function readSettingsFile(path: string, { size, ctimeMs }: Stats): SettingsFile {
  const text = textOf(onDisk(path));
  // Too large to read, so it could hold anything.
  if (size > 0 && !text) return { digest: String(ctimeMs), leads: [] };
  const risky = parseGitSettings(text).filter(mayNameProgram);
  return {
    digest: risky.length > 0 ? createHash("sha256").update(JSON.stringify(risky)).digest("hex") : "",
    leads: risky.filter(([key, value]) => /^[^\0]+$/.test(value) && (key === "core.hookspath" || INCLUDE.test(key))),
  };
}

function hookNamesIn(folder: string): string[] {
  try {
    return readdirSync(onDisk(folder)).filter((name) => HOOK.test(name));
  } catch {
    // Git finds no hooks there either.
    return [];
  }
}

/** Reads a file or folder again only if it has changed. */
class Remembered<Value> {
  readonly #read: (path: string, stats: Stats) => Value;
  readonly #known = new Map<string, { changedAt: number; inode: number; value: Value }>();

  constructor(read: (path: string, stats: Stats) => Value) {
    this.#read = read;
  }

  get(path: string, stats: Stats): Value {
    const known = this.#known.get(path);
    if (known?.changedAt === stats.ctimeMs && known.inode === stats.ino) return known.value;
    const isSettled = Date.now() - stats.ctimeMs > CLOCK_TICK_MS;
    const value = this.#read(path, stats);
    if (this.#known.size >= MAX_REMEMBERED) this.#known.clear();
    if (isSettled) this.#known.set(path, { changedAt: stats.ctimeMs, inode: stats.ino, value });
    return value;
  }
}
