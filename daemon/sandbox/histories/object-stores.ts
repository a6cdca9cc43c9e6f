/** Finds the folders of objects behind a repository that a job has opened. */
import { existsSync, lstatSync, type Stats } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { onDisk } from "../../policy/raw-path.ts";
import { contains } from "../../policy/real-path.ts";
import { textOf } from "../../policy/small-file.ts";
import { trace } from "../../policy/trace.ts";
import type { ObjectStore } from "../../secrets/hidden-history.ts";
import { gitFolderOf } from "../view/repository.ts";
import { type Place, ruleAt, type View } from "../view/view.ts";

const MAX_ALTERNATES = 16;

/** What a job sees. `places` are the job's folders that are not part of the view. */
export interface JobSight {
  view: View;
  places(): Place[];
}

/** The object stores of the owner's checkout or bare repository at `top`. */
export const ownersStores = (top: string) =>
  storesOf(existsSync(join(top, ".git")) ? gitFolderOf(join(top, ".git")) : top, (path) => path);

/** `path` is a git folder or a checkout, as the job knows it. There are no stores if it is neither. */
export function storesSeenAt(path: string, sight: JobSight): ObjectStore[] {
  const locate = locator(sight);
  const { clone } = sight.view.sources ?? {};
  const stores = storesOf(gitFolderAt(path, locate), locate);
  const top = stores[0]?.top ?? "";
  if (!clone?.path || !contains(clone.path, top)) return stores;
  const original = join(clone.original, relative(clone.path, top));
  const key = ownersStores(original)[0]?.key;
  return stores.map((store) => {
    const isBorrowed = clone.borrowed.includes(store.key);
    return { ...store, top: original, key: (isBorrowed && key) || store.key };
  });
}

type Locate = (path: string) => string | undefined;

/**
 * Returns a function that maps a job's path to where the keeper finds it. It maps only paths that the job can read,
 * because masking lets a job test a guess at a value.
 */
function locator({ view, places }: JobSight): Locate {
  const borrowed = (view.sources?.clone?.borrowed ?? []).map((path): Place => ({ source: path, path, access: "read" }));
  const present = [...borrowed, ...places()].filter(({ source }) => existsSync(source));
  const own = new Map(present.map((place) => [place.path, place]));
  const around = (path: string) => {
    const [rule, place] = [ruleAt(view.rules, path), ruleAt(own, path)];
    return place && (!rule || contains(rule.path, place.path)) ? place : rule;
  };
  const located = (path: string) => {
    const { source, path: top = "" } = around(path) ?? {};
    const [moved, root] = [source ? join(source, relative(top, path)) : path, own.get("/")];
    // What is mounted over a folder, such as an overlay in a clone, shows only through the sandbox's own root.
    return root && !existsSync(onDisk(moved)) ? root.source + path : moved;
  };
  // The folders on the way to a mount exist for the job, whatever is on the disk.
  const mounts = [...view.rules.keys(), ...own.keys()];
  const leadsToMount = (path: string) => !view.rules.has(path) && mounts.some((mount) => mount.startsWith(`${path}/`));
  const seen = new Map<string, Stats | undefined>();
  return (path) => {
    const { real, stats, blocked } = trace(path, seen, (at) => (leadsToMount(at) ? "/" : located(at)));
    return stats && !blocked && (around(real)?.access ?? "hidden") !== "hidden" ? located(real) : undefined;
  };
}

/** Follows the pointers of a submodule and of a linked worktree. */
function gitFolderAt(path: string, locate: Locate): string {
  const pointerIn = (file: string) => textOf(onDisk(locate(file) ?? "")).replace(/^gitdir: |\n$/g, "");
  const dotGit = join(path, ".git");
  const own = locate(dotGit) ? resolve(path, pointerIn(dotGit) || ".git") : path;
  return resolve(own, pointerIn(join(own, "commondir")));
}

function storesOf(gitFolder: string, locate: Locate): ObjectStore[] {
  const read = (path: string) => textOf(onDisk(locate(path) ?? ""));
  const paths = new Set([join(gitFolder, "objects")]);
  // The loop also visits what it adds.
  for (const path of paths) {
    const lines = read(join(path, "info", "alternates")).match(/^[^#\n].*/gm) ?? [];
    for (const line of lines) if (paths.size <= MAX_ALTERNATES) paths.add(resolve(path, line));
  }
  const folders = [...paths].flatMap((path) => locate(path) ?? []);
  if (folders.length === 0) return [];
  const worktree = /^\s*worktree = (.*)/m.exec(read(join(gitFolder, "config")))?.[1];
  const top = resolve(gitFolder, worktree ?? (basename(gitFolder) === ".git" ? dirname(gitFolder) : ""));
  // Accept only regular files, because git would block for ever on a named pipe.
  const [shallow, index] = ["shallow", "index"]
    .map((name) => locate(join(gitFolder, name)))
    .map((file) => (file && lstatSync(onDisk(file), { throwIfNoEntry: false })?.isFile() ? file : undefined));
  return folders.map((key, at) => ({
    key,
    folders: [...new Set([key, ...folders])],
    shallow,
    top,
    ...(at === 0 && { index }),
  }));
}
