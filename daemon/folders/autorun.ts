/** Finds a checkout's autorun files: those that the owner's tools run by themselves. A review must call them out. */
import type { Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { hasAutorunName } from "../policy/autorun-files.ts";
import { contains, relativeName } from "../policy/real-path.ts";
import { trace } from "../policy/trace.ts";
import { GitAutorun } from "../sandbox/view/git-autorun.ts";
import { asText, type Name, parentOf } from "./file-names.ts";
import { entriesIn } from "./in-place/walk.ts";
import { repositoriesIn } from "./repository.ts";

export type IsAutorun = (name: Name) => boolean;

function tracer() {
  const seen = new Map<string, Stats | undefined>();
  return (path: string) => trace(path, seen);
}

/** A path's real target and the links on the way to it, relative to `top`. Paths outside `top` are left out. */
function reachedBy(path: string, top: string, look = tracer()): string[] {
  const { real, links } = look(path);
  const paths = [...links.map((link) => link.path), ...(contains(real, dirname(path)) ? [] : [real])];
  return paths.filter((each) => each !== top && contains(top, each)).map((each) => relativeName(top, each));
}

/** The paths in a checkout that git runs or reads because of its repositories' settings, relative to `top`. */
export async function namedByGit(top: string): Promise<string[]> {
  const look = tracer();
  const repositories = (await repositoriesIn(top)).map((inner) => join(top, inner, ".git"));
  const found = new GitAutorun().of(repositories, look).map(({ path }) => path);
  const usual = repositories.map((path) => join(path, "hooks"));
  return [...new Set([...found, ...usual].flatMap((path) => reachedBy(path, top, look)))].filter(
    (path) => !path.split("/").includes(".git"),
  );
}

/**
 * Returns a test for autorun files. `named` comes from `namedByGit`, and `changed` are the names that will be tested.
 * The target of an autorun link counts too, if the link is one of `changed` or is in a folder above one of them.
 */
export function autorunTest(top: string, named: string[], changed: Name[]): IsAutorun {
  const look = tracer();
  const isLink = (path: string) => look(join(top, path)).links.at(0)?.path === join(top, path);
  const isUnder = (paths: string[], path: string) =>
    paths.some((each) => `${path}/`.toLowerCase().startsWith(`${each.toLowerCase()}/`));
  // Git treats any folder with HEAD and objects (or commondir) as a repository, and obeys its config and hooks.
  const isInGitFolder = (path: string) => {
    const [, folder] = /^(.*?\/|)(config|commondir|hooks\/[^/]*)$/is.exec(path) ?? [];
    const has = (name: string) => look(join(top, folder ?? "", name)).stats !== undefined;
    return folder !== undefined && has("HEAD") && (has("objects") || has("commondir"));
  };
  const isDirect = (path: string) =>
    isInGitFolder(path) ||
    hasAutorunName(path) ||
    isUnder(named, path) ||
    (hasAutorunName(basename(path), true) && isLink(path));
  const folders = new Set(["", ...changed.map(parentOf)]);
  // The loop also visits what it adds, and so climbs to the top.
  for (const folder of folders) folders.add(parentOf(folder));
  const links = [...folders]
    .flatMap((folder) => entriesIn(top, folder) ?? [])
    .filter(({ stats }) => stats.isSymbolicLink());
  const targets = links
    .map(({ name }) => asText(name))
    .filter(isDirect)
    .flatMap((path) => reachedBy(join(top, path), top, look));
  return (name) => isDirect(asText(name)) || isUnder(targets, asText(name));
}
