/** Which of a search's findings hold credentials. */
import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { holdsCredentials } from "../../policy/credential-values.ts";
import { contains } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";
import type { CredentialSources } from "../../secrets/hidden-values.ts";
import { type Finding, FolderLister, type Search } from "./folder-listing.ts";
import { gitFoldersOf } from "./repository.ts";
import { ancestorsOf } from "./view.ts";

/** A listing is remembered until its folder changes, so a file of settings is read again for each search. */
export function byContent(finding: Finding): Finding[] {
  const { path, kind } = finding;
  if (kind !== "settings") return [finding];
  if (!holdsCredentials(path)) return [];
  return [{ path, kind: lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? "secret-link" : "secret" }];
}

/**
 * The hidden files of the owner's checkout, whose values a build may have copied into what a clone's job sees. They are
 * looked for only at its top and on the way to its `overlaid` folders, so that the job needs no search of the whole.
 */
export function hiddenBeside(original: string, overlaid: string[], search: Omit<Search, "root">, roots: string[]) {
  const root = roots.find((root) => contains(root, original));
  if (!root) return [];
  const lister = new FolderLister({ ...search, root });
  const folders = new Set([original, ...overlaid.flatMap(ancestorsOf).filter((path) => contains(original, path))]);
  const findings = [...folders].flatMap((folder) => lister.list(folder).findings).flatMap(byContent);
  return findings.filter(({ kind }) => kind === "secret");
}

/** `original` is the owner's checkout, for a job in a clone of it. */
export function sourcesOf(findings: Finding[], original: string | undefined): CredentialSources {
  const gitPaths = findings.flatMap(({ path, kind }) => (kind === "git" ? path : []));
  if (original) gitPaths.push(join(original, ".git"));
  return {
    hiddenFiles: findings.flatMap(({ path, kind }) => (kind === "secret" ? path : [])),
    gitSettings: gitPaths.flatMap((path) => {
      const { own, common } = gitFoldersOf(path, trace);
      return [join(common, "config"), join(own, "config.worktree")];
    }),
    repositories: gitPaths.map((path) => (basename(path) === ".git" ? dirname(path) : path)),
  };
}
