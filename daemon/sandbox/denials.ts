/**
 * The kernel doesn't say when the sandbox has refused something. So this looks in the output for a system error beside a
 * path, and calls it a denial only if the view does refuse that path in that way.
 */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { trace } from "../policy/trace.ts";
import { ancestorsOf, explain, pinnedFolders, ruleAt, type View } from "./view/view.ts";

const MAX_LINES = 20;
const MAX_LINE_LENGTH = 1000;
const MAX_PATHS_IN_A_LINE = 12;
const MAX_DENIALS = 3;

/** Seatbelt has one error for everything that it refuses. */
const OR_SEATBELT = process.platform === "darwin" ? "|operation not permitted|EPERM" : "";
const READ_ONLY = new RegExp(`read-only file system|EROFS${OR_SEATBELT}`, "i");
const BUSY = new RegExp(`resource busy|EBUSY${OR_SEATBELT}`, "i");
const CLOSED = /permission denied|EACCES/i;
const MISSING = /no such file or directory|directory nonexistent|ENOENT/i;
const NO_ROUTE = /network is unreachable|ENETUNREACH|temporary failure in name resolution|EAI_AGAIN/i;
const ANY = new RegExp([READ_ONLY, BUSY, CLOSED, MISSING].map(({ source }) => source).join("|"), "i");
const QUOTED = /(?<!\w)['"‘`]([^'"’`]+)['"’]/g;
/** As in "bash: line 1: NAME: Permission denied". */
const BEFORE_THE_ERROR = /([^:]+): [^:]+$/g;
const BARE = /([^\s:'"‘’`,]*[/.][^\s:'"‘’`,]+)/g;

interface Run {
  view: View;
  cwd: string;
  failed: boolean;
}

export function denialsIn(output: string, run: Run): string[] {
  const lines = output.split(/[\r\n]+/).filter((line) => ANY.test(line));
  const denials = lines.slice(-MAX_LINES).flatMap((line) => {
    const text = line.slice(0, MAX_LINE_LENGTH);
    return (
      pathsIn(text)
        .map((path) => denialOf(resolve(run.cwd, path), text, run))
        .find(Boolean) ?? []
    );
  });
  if (run.failed && NO_ROUTE.test(output)) {
    denials.push("there is no network but the proxy in HTTPS_PROXY, and this program seems not to use it");
  }
  return [...new Set(denials)].slice(0, MAX_DENIALS).map((denial) => `Denied by the sandbox: ${denial}.`);
}

/** The likeliest first, because in a read-only folder any word would do. */
function pathsIn(line: string): string[] {
  const all = (shape: RegExp) => [...line.matchAll(shape)].flatMap(([, path]) => path?.trim() ?? []);
  const quoted = all(QUOTED);
  const beforeTheError = all(BEFORE_THE_ERROR).map((text) => text.replace(/^(cannot|can't|unable to) \w+ /, ""));
  const paths = quoted.length > 0 ? quoted : [...beforeTheError, ...all(BARE)];
  return paths.filter((path) => !path.includes("\0")).slice(0, MAX_PATHS_IN_A_LINE);
}

function denialOf(named: string, line: string, { view, failed }: Run): string | undefined {
  // Where a link outside the view leads is none of the job's business.
  const { real, links } = trace(named);
  const path = links.every((link) => ruleAt(view.rules, link.path)?.access === "write") ? real : named;
  const rule = ruleAt(view.rules, path);
  if (rule?.access === "hidden") return explain(rule.path, rule.why);
  if (rule?.access === "read") {
    const refused = READ_ONLY.test(line) || (BUSY.test(line) && rule.path === path);
    return refused ? explain(path, rule.why) : undefined;
  }
  if (rule) {
    const pinned = BUSY.test(line) && pinnedFolders(view).includes(path);
    return pinned ? `${path} holds hidden or protected files, so it can't be moved or removed` : undefined;
  }
  const outside = `${path} is outside the workspaces`;
  if (/^\/(dev|proc|sys)\//.test(path)) return undefined;
  if (READ_ONLY.test(line)) return outside;
  return failed && MISSING.test(line) && existsSync(firstAbsent(path, view)) ? outside : undefined;
}

/** Only this much of a path is looked up, so that the label doesn't tell a job what lies deeper. */
function firstAbsent(path: string, view: View): string {
  const present = new Set(["/tmp", ...[...view.rules.keys(), homedir()].flatMap(ancestorsOf), homedir()]);
  return [path, ...ancestorsOf(path)].findLast((step) => !present.has(step)) ?? "";
}
