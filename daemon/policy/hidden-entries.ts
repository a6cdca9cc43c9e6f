/** Turns the entries of `hidden`, as people write them, into patterns. One that could never match is an error. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, isAbsolute, join, relative, sep } from "node:path";
import { Problem } from "../../common/problem.ts";
import { hiddenTest, UNSEARCHED } from "./hidden-names.ts";
import { contains } from "./real-path.ts";
import { trace } from "./trace.ts";

const MISTAKES: [RegExp, string][] = [
  [/^\s|\s$/, "it begins or ends with a space"],
  [/(^|\/)\.\.(\/|$)|\/\.$|^[./]*$/, "it doesn't name something inside a workspace"],
  [/\{[^}]*,[^}]*\}/, "braces aren't expanded, so give an entry for each name"],
  [/[,; ]\*\./, "it is a list, so give an entry for each name"],
  [/^\^|\(.*\|.*\)|\.\*\\\./, "it is a regular expression, and entries are patterns as in .gitignore"],
  [/\[:\w+:\]/, "classes aren't known by name, so give a range such as [0-9]"],
  [/^([a-z]|file):\//i, "it is in no workspace"],
  [/\\[\p{L}\p{N}_]|[\p{L}\p{N}]\\\./u, 'folders are separated by "/"'],
  [/^[$%~][\w{]+[}%]?\//, "variables aren't expanded"],
  [
    new RegExp(`(^|/)(\\.git|${[...UNSEARCHED].join("|")})/.`),
    "nothing is hidden inside that folder, so hide it whole",
  ],
];

export function patternsOf(entry: string, workspaces: string[], policyPath: string): string[] {
  const refuse = (cause: string) =>
    new Problem(
      `In ${policyPath}, the entry ${JSON.stringify(entry)} of "hidden" can never match: ${cause}.`,
      'Write a name such as "*.key", or a path in a workspace such as "shop/payroll".',
    );
  const [, not = "", written = ""] = /^(!?)(.*)$/s.exec(entry) ?? [];
  const path = written.replace(/^(~|\$HOME|\$\{HOME\})(?=[/\\]|$)/, () => homedir());
  const roots = workspaces.flatMap((workspace) => [workspace, trace(workspace).real]);
  const around = isAbsolute(path) ? roots.filter((root) => contains(root, path)) : [];
  const isInHome = path !== written || (isAbsolute(path) && homedir() !== sep && contains(homedir(), path));
  if (isInHome && around.length === 0) throw refuse("it is in no workspace");
  if (around.length === 0 && namesOutside(path, roots))
    throw refuse(`it is in no workspace (for a path from a workspace's top, write ".${path}")`);
  const ending = written.endsWith("/") ? "/" : "";
  const inside = around.map((root) => `/${relative(root, path).replaceAll(sep, "/")}${ending}`);
  const patterns = (inside.length > 0 ? inside : [written]).map((pattern) =>
    pattern.replace(/^\.\//, "/").replace(/\/(\.?\/)+/g, "/"),
  );
  const mistake = MISTAKES.find(([shape]) => patterns.some((pattern) => shape.test(pattern)));
  if (mistake) throw refuse(mistake[1]);
  try {
    hiddenTest(patterns);
  } catch {
    throw refuse("a range in its brackets runs backwards (for a bracket in a name, put a backslash before it)");
  }
  // In the workspace /app, "/app/keys" may also mean the folder "app/keys", as it does in .gitignore.
  if (inside.length > 0 && roots.some((root) => written.startsWith(`/${basename(root)}/`))) patterns.push(written);
  // People also begin a path with the workspace's own name.
  const [, first, rest] = /^\/?([^/]+)(\/.+)$/s.exec(patterns[0] ?? "") ?? [];
  if (rest && inside.length === 0 && workspaces.some((workspace) => basename(workspace) === first)) patterns.push(rest);
  return [...new Set(patterns)].map((pattern) => not + pattern);
}

/**
 * Whether `path` is an absolute path outside the workspaces. A leading "/" can also mean a workspace's top, as in
 * .gitignore, so this decides by what exists on the disk.
 */
function namesOutside(path: string, roots: string[]): boolean {
  const [, first, second] = /^\/([^/]+)\/([^/]+)/.exec(path) ?? [];
  if (!first || !second) return false;
  if (roots.some((root) => basename(root) === first || existsSync(join(root, first)))) return false;
  return roots.some((root) => root.startsWith(`/${first}/`)) || existsSync(`/${first}/${second}`);
}
