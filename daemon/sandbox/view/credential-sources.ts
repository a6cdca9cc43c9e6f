/** Which of a search's findings hold credentials. */
import { existsSync, lstatSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { CloneRecord } from "../../policy/clone-record.ts";
import { holdsCredentials } from "../../policy/credential-values.ts";
import { borrowedFolder, type JobReach } from "../../policy/own-folder.ts";
import { contains } from "../../policy/real-path.ts";
import type { CredentialSources } from "../../secrets/hidden-values.ts";
import { type Finding, FolderLister, type Search } from "./folder-listing.ts";
import type { GitAutorun } from "./git-autorun.ts";
import { ancestorsOf } from "./view.ts";
import type { ViewBuilder } from "./view-builder.ts";

/**
 * Resolves a "settings" finding by reading the file. This is done on each search, because a cached listing is refreshed
 * only when its folder changes.
 */
export function byContent(finding: Finding): Finding[] {
  const { path, kind } = finding;
  if (kind !== "settings") return [finding];
  if (!holdsCredentials(path)) return [];
  return [{ path, kind: lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? "secret-link" : "secret" }];
}

/**
 * Finds new hidden files in the owner's checkout, whose values a build may have copied into what a clone's job sees.
 * The clone's record has the older ones. Looks only at the top of the checkout and along the paths to its `overlaid`
 * folders.
 */
export function hiddenBeside(original: string, overlaid: string[], search: Omit<Search, "root">, roots: string[]) {
  const root = roots.find((root) => contains(root, original));
  if (!root) return [];
  const lister = new FolderLister({ ...search, root });
  const folders = new Set([original, ...overlaid.flatMap(ancestorsOf).filter((path) => contains(original, path))]);
  const findings = [...folders].flatMap((folder) => lister.list(folder).findings).flatMap(byContent);
  return findings.filter(({ kind }) => kind === "secret");
}

interface Around {
  view: ViewBuilder;
  git: GitAutorun;
  reach: JobReach;
  /** For a job in a clone, and for the folder program once it has made one. */
  record: CloneRecord | undefined;
}

/**
 * Lists the files whose values are masked. Masking lets a job test a guess at a value, so a file that the job can't
 * read is included only if the job may hold a copy of it.
 */
export function sourcesOf(findings: Finding[], { view, git, reach, record }: Around): CredentialSources {
  const look = (path: string) => view.trace(path);
  const canRead = (path: string) => (view.accessAt(path) ?? "hidden") !== "hidden";
  const pathsOf = (wanted: Finding["kind"]) => findings.flatMap(({ path, kind }) => (kind === wanted ? path : []));
  const original = reach.clone?.original ?? record?.original;
  const recorded = [...(original ? [original] : []), ...(record?.repositories ?? [])];
  const gitPaths = [...new Set([...pathsOf("git"), ...recorded.map((top) => join(top, ".git"))])];
  const repositories = gitPaths.map((path) => (basename(path) === ".git" ? dirname(path) : path));
  const hasCopies = !(reach.isOutsiders && record?.committedOnly);
  const ofRepositories = gitPaths.flatMap((path) => {
    const { own, included } = git.settingsOf(path, look);
    return [...own, ...included.filter((file) => canRead(file) || contains(dirname(path), file))];
  });
  return {
    hiddenFiles: [...new Set([...pathsOf("secret"), ...(hasCopies ? (record?.hiddenFiles ?? []) : [])])],
    // The owner's jobs are given some of the global settings.
    gitSettings: [...git.globalSettings(look).filter((file) => !reach.isOutsiders || canRead(file)), ...ofRepositories],
    repositories,
    clone:
      original && reach.ownFolder
        ? { original, borrowed: borrowedBy(reach.ownFolder), path: reach.clone?.path }
        : undefined,
  };
}

function borrowedBy(own: string): string[] {
  const folder = borrowedFolder(own);
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name, "objects")) : [];
}
