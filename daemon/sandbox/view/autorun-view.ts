/** Protects the autorun files that exist, and records them so that a job's new ones can be told apart. */

import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { hasRawBytes } from "../../policy/raw-path.ts";
import { contains } from "../../policy/real-path.ts";
import { textOf } from "../../policy/small-file.ts";
import type { Trace } from "../../policy/trace.ts";
import type { Finding } from "./folder-listing.ts";
import type { Autorun, GitAutorun } from "./git-autorun.ts";
import { ancestorsOf } from "./view.ts";
import type { ViewBuilder } from "./view-builder.ts";
import type { Scanned } from "./workspace-scan.ts";

/**
 * Pinning a link takes one run of `mount`. Links beyond this limit can be replaced, and the job's `reason` then says
 * so.
 */
const MAX_PINNED_LINKS = 50;
const MAX_HUSKY_COPIES = 30;
/** Tools remove these folders and make them again, which a protected file inside would prevent. Nobody works in them. */
export const GENERATED =
  /^(dist|vendor|target|\.?venv|bower_components|\.(next|nuxt|output|cache|tox|terraform|vscode-test))$/;

type Tracer = (path: string) => Trace;

export const unsearchedIn = ({ tooLarge }: Scanned) => tooLarge.map((path): Finding => ({ path, kind: "unlisted" }));

/** Lists the autorun files among `findings`. Those in the `favoured` folders come first. */
export function autorunIn(findings: Finding[], git: GitAutorun, trace: Tracer, favoured: string[]): Autorun[] {
  const pathsOf = (...kinds: Finding["kind"][]) =>
    findings.flatMap(({ path, kind }) => (kinds.includes(kind) ? path : []));
  const repositories = new Set(pathsOf("git"));
  const isInGenerated = (path: string) => {
    const above = ancestorsOf(path);
    const top = above.findIndex((folder) => repositories.has(`${folder}/.git`));
    return top > 0 && above.slice(0, top).some((folder) => GENERATED.test(basename(folder)));
  };
  const all = [
    ...git.of(pathsOf("git", "git-like"), trace, favoured),
    ...pathsOf("autorun").map((path): Autorun => ({ path, kind: isInGenerated(path) ? "generated" : "named" })),
    ...pathsOf("unlisted").map((path): Autorun => ({ path, kind: "unlisted" })),
  ];
  const isFavoured = ({ path }: Autorun) => favoured.some((folder) => path.startsWith(`${folder}/`));
  return [...all.filter(isFavoured), ...all.filter((each) => !isFavoured(each))];
}

/**
 * Maps each path to a "stamp", a text that changes when the autorun file there is replaced. A job can't write to a
 * protected file, so for most files the stamp only needs to identify the file.
 */
export function stampsOf(autorun: Autorun[], trace: Tracer): Map<string, string> {
  const stamps = new Map<string, string>();
  for (const { path, kind, digest } of autorun) {
    if (digest) stamps.set(path, digest);
    if (kind === "unlisted" && !stamps.has(path)) stamps.set(path, kind);
    if (kind !== "named" && kind !== "generated" && kind !== "hook") continue;
    const { real, stats, links } = trace(path);
    const time = kind === "generated" ? stats?.ctimeMs : stats?.birthtimeMs;
    if (stats || links.length > 0) stamps.set(path, `${kind} ${stats?.ino} ${time}\0${real}`);
  }
  return stamps;
}

export const isUnlisted = (stamp: string | undefined) => stamp === "unlisted";
export const isGenerated = (stamp: string) => stamp.startsWith("generated ");

/** The part of a stamp that stays the same when its file is moved. */
export const identityIn = (stamp: string) => stamp.split("\0")[0] ?? "";

/** Protects the autorun files. Returns the real paths of those that are missing, which no mount can cover. */
export function protectAutorun(view: ViewBuilder, autorun: Autorun[]): string[] {
  const missing: string[] = [];
  const pinned = new Set<string>();
  for (const { path, kind } of autorun) {
    if (kind === "generated" || kind === "unlisted") continue;
    const { real, stats, links } = view.trace(path);
    for (const link of links) {
      if (pinned.size < MAX_PINNED_LINKS && !hasRawBytes(link.path) && view.pin(link, "autorun")) pinned.add(link.path);
    }
    if (view.accessAt(real) !== "write") continue;
    if (!stats) missing.push(real);
    // Don't protect a link's target if that encloses the link, or the whole project would become read-only.
    else if (!contains(real, dirname(path)) && (kind !== "settings" || stats.isFile())) view.protect(real, "autorun");
  }
  return missing;
}

/** Asks for each missing hooks folder to be made, so that a mount can cover it. */
export function guardMissingHooks(view: ViewBuilder, autorun: Autorun[]): void {
  for (const { path } of autorun.filter(({ kind }) => kind === "hooks-in-use")) {
    const { real, stats } = view.trace(path);
    if (!stats) view.protect(`${real}/`, "autorun");
  }
}

/**
 * Up to version 8, husky rewrites two files on each `npm install`, and fails if it can't. So a job gets copies of them
 * from `store`, and the owner's stay as they are.
 */
export function showHuskyCopies(view: ViewBuilder, autorun: Autorun[], store: string): void {
  const isOldHusky = ({ path, kind }: Autorun) =>
    kind === "hooks-in-use" && view.trace(`${path}/_/husky.sh`).stats && !view.trace(`${path}/_/h`).stats;
  for (const { path: folder } of autorun.filter(isOldHusky).slice(0, MAX_HUSKY_COPIES)) {
    for (const path of [`${folder}/_/husky.sh`, `${folder}/_/.gitignore`]) {
      const { stats, links } = view.trace(path);
      if (!stats?.isFile() || stats.nlink > 1 || links.length > 0 || view.whyAt(path) !== "autorun") continue;
      const [copy, text] = [join(store, createHash("sha256").update(path).digest("hex")), textOf(path)];
      try {
        mkdirSync(store, { recursive: true });
        if (textOf(copy) !== text || !text) writeFileSync(copy, text);
        view.showCopy(path, copy);
      } catch {
        // The disk is full, or a job has made the copy read-only. The job gets the protected file.
      }
    }
  }
}
