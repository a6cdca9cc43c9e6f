/**
 * The kernel doesn't say when the sandbox has refused something. So this looks in the output for a system error beside a
 * path, and calls it a denial only if the view does refuse that path in that way.
 */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, resolve } from "node:path";
import { trace } from "../policy/trace.ts";
import { CLOSED_FOLDERS } from "./autorun-folders.ts";
import { type Bounds, refusalOf } from "./refusals.ts";
import { traceInClone } from "./view/clone-view.ts";
import { ancestorsOf, pinnedFolders, ruleAt, type View } from "./view/view.ts";

const MAX_LINES = 20;
const MAX_LINE_LENGTH = 1000;
const MAX_PATHS_IN_A_LINE = 12;
const MAX_DENIALS = 3;

/** Seatbelt has one error for everything that it refuses. */
const OR_SEATBELT = process.platform === "darwin" ? "|operation not permitted|EPERM" : "";
const READ_ONLY = new RegExp(`read-only file system|EROFS${OR_SEATBELT}`, "i");
const BUSY = new RegExp(`resource busy|EBUSY${OR_SEATBELT}`, "i");
const CLOSED = /permission denied|EACCES/i;
const MISSING = /no such file|directory nonexistent|ENOENT|cannot find module|not found|does not exist/i;
const ANY = new RegExp([READ_ONLY, BUSY, CLOSED, MISSING].map(({ source }) => source).join("|"), "i");
const QUOTED = /(?<!\w)['"‘`]([^'"’`]+)['"’]/g;
/** As in "bash: line 1: NAME: Permission denied". */
const BEFORE_THE_ERROR = /([^:]+): [^:]+$/g;
const BARE = /([^\s:'"‘’`,]*[/.][^\s:'"‘’`,]+)/g;

/** Seatbelt refuses programs and sockets with the same words as files. */
const NOT_ABOUT_A_FILE =
  /(\/(sudo|ps|top)|\b(bind|connect|sandbox_apply)): operation not permitted|(listen|connect) EPERM/i;

/** Refusals that involve no path, recognised by the error messages of the programs that meet them. */
const UNAVAILABLE: [RegExp, string][] = [
  [
    /unshare failed|No usable sandbox|creat\w* (a )?new (user )?namespace/i,
    "jobs can't make namespaces, so Chromium needs --no-sandbox",
  ],
  [/connect to the Docker daemon|docker\.sock/i, "jobs can't reach a container engine"],
  [/"no new privileges" flag|sudo\.conf is owned by uid|sudo must be owned by uid 0/, "jobs can't become root"],
  [/\/(sudo|ps|top): Operation not permitted/, "jobs can't run setuid programs, which on macOS include sudo and ps"],
  [/sandbox_apply: Operation not permitted/, "jobs can't start a sandbox of their own, so turn the program's off"],
];

/** What a setting of the profile would allow on macOS. */
const MACOS_SETTINGS: [RegExp, string][] = [
  [
    /OSStatus -26276/,
    "this job can't use macOS's check of certificates. pip works without it if you add --use-deprecated=legacy-certs, " +
      'and so do programs built with Go 1.27 or later. Otherwise run the command with the profile "macos-trust", which ' +
      "asks the machine's owner. They can allow it for good with `macos_trust_service = true` in a sandbox profile.",
  ],
  [
    /listen EPERM|\bbind\b.{0,60}operation not permitted|SocketException: Operation not permitted/i,
    "on macOS a job can listen only on the ports in its `ports`. For a program that chooses its own, the machine's " +
      "owner can set `macos_any_port = true` in a sandbox profile.",
  ],
];

interface Run {
  bounds: Bounds;
  view: View;
  cwd: string;
  failed: boolean;
}

export function denialsIn(output: string, run: Run): string[] {
  const lines = output.split(/[\r\n]+/).filter((line) => ANY.test(line));
  const denials = lines
    .filter((line) => !NOT_ABOUT_A_FILE.test(line))
    .slice(-MAX_LINES)
    .flatMap((line) => {
      const text = line.slice(0, MAX_LINE_LENGTH);
      return (
        pathsIn(text)
          .map((path) => denialOf(resolve(run.cwd, path), text, run))
          .find(Boolean) ?? []
      );
    });
  for (const [words, cause] of run.failed ? UNAVAILABLE : []) {
    if (words.test(output)) denials.push(`${cause}. The machine's owner can approve a job with the profile "full".`);
  }
  for (const [words, cause] of run.failed && process.platform === "darwin" ? MACOS_SETTINGS : []) {
    if (words.test(output)) denials.push(cause);
  }
  return [...new Set(denials)].slice(0, MAX_DENIALS).map((denial) => `Denied by the sandbox: ${denial}`);
}

/** Returns the likeliest path first, because in a read-only folder any word would pass for a refused path. */
function pathsIn(line: string): string[] {
  const all = (shape: RegExp) => [...line.matchAll(shape)].flatMap(([, path]) => path?.trim() ?? []);
  const quoted = all(QUOTED);
  const beforeTheError = all(BEFORE_THE_ERROR).map((text) => text.replace(/^(cannot|can't|unable to) \w+ /, ""));
  const paths = quoted.length > 0 ? quoted : [...beforeTheError, ...all(BARE)];
  return paths.filter((path) => !path.includes("\0")).slice(0, MAX_PATHS_IN_A_LINE);
}

function denialOf(named: string, line: string, { view, bounds, failed }: Run): string | undefined {
  const { clone } = bounds;
  const { real, links } = clone ? traceInClone(named, clone, "") : trace(named);
  // Follow only links in writable folders, so that the job doesn't learn where any other link leads.
  const path = links.every((link) => ruleAt(view.rules, link.path)?.access === "write") ? real : named;
  const rule = ruleAt(view.rules, path);
  if (rule?.access === "hidden") return refusalOf(rule.why === "elsewhere" ? path : rule.path, rule.why);
  if (MISSING.test(line) && bounds.isWithheld(path)) return refusalOf(path, "withheld");
  if (rule?.access === "read") {
    const refused = READ_ONLY.test(line) || (BUSY.test(line) && rule.path === path);
    return refused ? refusalOf(path, rule.why) : undefined;
  }
  if (rule) {
    // Seatbelt refuses a new autorun file by its name. On Linux, one that the owner made during the job is mounted
    // read-only.
    const isAutorun = bounds.hasAutorunName(path) || CLOSED_FOLDERS.includes(basename(path));
    if (view.autorun && isAutorun && READ_ONLY.test(line)) return refusalOf(path, "autorun");
    const pinned = BUSY.test(line) && pinnedFolders(view).includes(path);
    return pinned
      ? `${path} holds hidden or protected files, so it can't be moved or removed. The machine's owner can do that.`
      : undefined;
  }
  if (/^\/(dev|proc|sys)\//.test(path)) return undefined;
  if (process.platform === "darwin" && /^(\/private)?\/tmp\//.test(named))
    return READ_ONLY.test(line) ? `on macOS ${named} is in the owner's own /tmp. Use $TMPDIR.` : undefined;
  const outside = refusalOf(path, clone && bounds.inWorkspace(path) ? "elsewhere" : "outside");
  if (READ_ONLY.test(line)) return outside;
  return failed && MISSING.test(line) && existsSync(firstAbsent(path, view)) ? outside : undefined;
}

/**
 * The first component of `path` that the sandbox lacks. Only that is looked up, so that the message doesn't reveal to a
 * job what lies deeper.
 */
function firstAbsent(path: string, view: View): string {
  const present = new Set(["/tmp", ...[...view.rules.keys(), homedir()].flatMap(ancestorsOf), homedir()]);
  return [path, ...ancestorsOf(path)].findLast((step) => !present.has(step)) ?? "";
}
