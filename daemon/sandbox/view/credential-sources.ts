/** Which of a search's findings hold credentials. */
import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { holdsCredentials } from "../../policy/credential-values.ts";
import type { CredentialSources } from "../../secrets/hidden-values.ts";
import type { Finding } from "./folder-listing.ts";
import { gitFolderOf } from "./repository.ts";

/** A listing is remembered until its folder changes, so a file of settings is read again for each search. */
export function byContent(finding: Finding): Finding[] {
  const { path, kind } = finding;
  if (kind !== "settings") return [finding];
  if (!holdsCredentials(path)) return [];
  return [{ path, kind: lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? "secret-link" : "secret" }];
}

/** `original` is the owner's checkout, for a job in a clone of it. */
export function sourcesOf(findings: Finding[], original: string | undefined): CredentialSources {
  const gitPaths = findings.flatMap(({ path, kind }) => (kind === "git" ? path : []));
  if (original) gitPaths.push(join(original, ".git"));
  return {
    hiddenFiles: findings.flatMap(({ path, kind }) => (kind === "secret" ? path : [])),
    gitSettings: gitPaths.map((path) => join(gitFolderOf(path), "config")),
    repositories: gitPaths.map((path) => (basename(path) === ".git" ? dirname(path) : path)),
  };
}
