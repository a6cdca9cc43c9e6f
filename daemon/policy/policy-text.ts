/** Changes to policy.toml, made in its text so that the owner's comments and layout survive. */
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { parse } from "smol-toml";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { DEFAULT_MAX_JOBS, DEFAULT_TIMEOUT_SECONDS, type Policy, parsePolicy, readPolicy } from "./policy.ts";

const TEMPLATE = `# What this machine lets its brain do. Only you change this file; a running daemon picks up edits at once.
# Commands run unconfined, with your whole account: a workspace limits where they start, not what they touch.

# The folders where commands may start and files may be read and written. The first is the default.
workspaces = [
]

# Who may answer a request for approval: only someone at this "machine", or also you through the "brain".
# No job asks for approval in this release.
approvals = "machine"

# How many commands run at once. The rest wait their turn.
max_jobs = ${DEFAULT_MAX_JOBS}

# A command is stopped after this long. It may ask for less.
timeout_seconds = ${DEFAULT_TIMEOUT_SECONDS}
`;

const STRING = /"(?:[^"\\\n]|\\.)*"|'[^'\n]*'/.source;
const WORKSPACE_LIST = new RegExp(`^([ \\t]*workspaces\\s*=\\s*\\[)((?:${STRING}|#.*$|[\\s,])*)\\]`, "m");
/** One entry of that list with its comma and the comment beside it, or a comment on a line of its own. */
const LIST_LINE = new RegExp(`(${STRING})[ \\t]*,?[ \\t]*(#.*)?|#.*`, "g");
const APPROVALS = new RegExp(`^([ \\t]*approvals\\s*=\\s*)(?:${STRING})`, "m");

interface PolicyChange {
  addWorkspaces: string[];
  /** Puts the added workspaces first. */
  asDefault?: boolean;
  approvals?: Policy["approvals"];
}

/** Works out and checks the change, starting from the template if there is no file. Nothing is written until `save`. */
export function draftPolicy(path: string, change: PolicyChange): { policy: Policy; save(): void } {
  const existing = readPolicy(path);
  const before = existing ?? parsePolicy(parse(TEMPLATE), path);
  const { addWorkspaces: added, asDefault, approvals = before.approvals } = change;
  const workspaces = [...new Set(asDefault ? [...added, ...before.workspaces] : [...before.workspaces, ...added])];
  const policy = { ...before, workspaces, approvals };
  if (existing && isDeepStrictEqual(policy, existing)) return { policy, save() {} };

  let text = withWorkspaces(existing ? readFileSync(path, "utf8") : TEMPLATE, before.workspaces, workspaces);
  if (approvals !== before.approvals) text = withApprovals(text, approvals);
  if (!means(text, policy, path)) {
    throw new Problem(`Can't change ${path} without disturbing how it is written.`, "Make the change in an editor.");
  }
  return { policy, save: () => writePrivateFile(existsSync(path) ? realpathSync(path) : path, text) };
}

function withWorkspaces(text: string, before: string[], after: string[]): string {
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  return text.replace(WORKSPACE_LIST, (_list, opening: string, body: string) => {
    const entries: string[][] = [];
    let lines: string[] = [];
    for (const [found, entry, comment] of body.matchAll(LIST_LINE)) {
      lines.push(entry ? `${entry}, ${comment ?? ""}`.trimEnd() : found);
      if (!entry) continue;
      entries.push(lines);
      lines = [];
    }
    const listed = after.flatMap((folder) => entries[before.indexOf(folder)] ?? `${JSON.stringify(folder)},`);
    return [opening, ...[...listed, ...lines].map((line) => `  ${line}`), "]"].join(newline);
  });
}

function withApprovals(text: string, approvals: string): string {
  return APPROVALS.test(text) ? text.replace(APPROVALS, `$1"${approvals}"`) : `approvals = "${approvals}"\n${text}`;
}

function means(text: string, policy: Policy, path: string): boolean {
  try {
    return isDeepStrictEqual(parsePolicy(parse(text.replace(/^\ufeff/, "")), path), policy);
  } catch (error) {
    if (error instanceof Problem) throw error;
    // The edit broke the syntax, as it does to a file saved in UTF-16.
    return false;
  }
}
