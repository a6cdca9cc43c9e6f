/**
 * Package folders such as node_modules are too large to search before each job, and tools remove them whole, so nothing in
 * them is protected. The owner's tools still go into two kinds of place there: a package that is a repository, and a folder
 * that a link in the project leads to. Those are searched once a command has started, for files that have changed since.
 */
import { type Dirent, existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { onDisk } from "../../policy/raw-path.ts";
import { contains } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";
import { type Finding, isUnsearched } from "./folder-listing.ts";
import type { Autorun, GitAutorun } from "./git-autorun.ts";
import type { WorkspaceScan } from "./workspace-scan.ts";

const MAX_LINKS = 200;

interface Searched {
  scans: WorkspaceScan[];
  findings: Finding[];
  git: GitAutorun;
  /** The folders whose own node_modules is looked at. */
  favoured: string[];
}

export function newInPackages({ scans, findings, git, favoured }: Searched, since: number): Autorun[] {
  const isNew = (path: string) => {
    const { stats, links } = trace(path);
    const linkTimes = links.map((link) => lstatSync(onDisk(link.path), { throwIfNoEntry: false })?.ctimeMs ?? 0);
    return Math.max(stats?.ctimeMs ?? 0, ...linkTimes) >= since;
  };
  const repositories = [...new Set(favoured)]
    .flatMap((folder) => packagesIn(join(folder, "node_modules")))
    .map((folder) => `${folder}/.git`)
    .filter((path) => existsSync(path));
  const found = repositories.length > 0 ? git.of(repositories, trace).filter(({ path }) => isNew(path)) : [];

  const links = new Set(pathsOf(findings, "package-link").slice(0, MAX_LINKS));
  // The loop also visits the links that it adds.
  for (const link of links) {
    const { real, stats } = trace(link);
    const scan = scans.find(({ root }) => contains(root, real) && isUnsearched(real.slice(root.length)));
    const inside = scan && stats?.isDirectory() ? scan.inside(real) : [];
    for (const path of pathsOf(inside, "package-link")) if (links.size < MAX_LINKS) links.add(path);
    const named = pathsOf(inside, "autorun").map((path): Autorun => ({ path, kind: "named" }));
    const ofGit = git.of([...pathsOf(inside, "git"), ...pathsOf(inside, "git-like")], trace);
    // A new link also activates files that were already in its target.
    const isNewLink = (lstatSync(onDisk(link), { throwIfNoEntry: false })?.ctimeMs ?? 0) >= since;
    found.push(...[...named, ...ofGit].filter(({ path }) => (isNewLink && contains(real, path)) || isNew(path)));
  }
  return found;
}

const pathsOf = (findings: Finding[], wanted: Finding["kind"]) =>
  findings.flatMap(({ path, kind }) => (kind === wanted ? path : []));

function packagesIn(folder: string): string[] {
  return foldersIn(folder).flatMap(({ name }) =>
    name.startsWith("@")
      ? foldersIn(`${folder}/${name}`).map((inner) => `${folder}/${name}/${inner.name}`)
      : `${folder}/${name}`,
  );
}

function foldersIn(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  } catch {
    // Most projects have no such folder.
    return [];
  }
}
