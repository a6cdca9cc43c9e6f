import { relative, sep } from "node:path";
import { HIDDEN_WITH_CREDENTIALS } from "./credential-files.ts";
import { holdsCredentials } from "./credential-values.ts";
import { contains } from "./real-path.ts";

/**
 * Patterns don't apply inside these folders. They hold other people's published code, which is vast, and is full of
 * sample keys that it needs.
 */
export const UNSEARCHED = new Set(["node_modules", "site-packages", "__pycache__"]);

/**
 * Takes a path relative to its workspace. It tests only the last component, so the caller must test the folders above.
 * Files such as .npmrc are hidden only if `holdsCredentials` returns true.
 */
export type HiddenTest = (relativePath: string, isFolder: boolean, holdsCredentials?: () => boolean) => boolean;

let latest: { key: string; test: HiddenTest } | undefined;

/** Patterns as in .gitignore, except that case never matters: on many disks ".ENV" opens ".env". */
export function hiddenTest(patterns: string[]): HiddenTest {
  // Every job asks for the policy's patterns, and compiling them takes longer than a short command.
  const key = JSON.stringify(patterns);
  if (latest?.key !== key) latest = { key, test: compileTest(patterns) };
  return latest.test;
}

function compileTest(patterns: string[]): HiddenTest {
  const byContent = HIDDEN_WITH_CREDENTIALS.map((pattern) => ({ ...compile(pattern), isByContent: true }));
  const lastFirst = [
    ...byContent,
    ...patterns.map((pattern) => ({ ...compile(pattern), isByContent: false })),
  ].reverse();
  // Nearly all names match no pattern, and two combined expressions rule those out quickly. Most patterns need only the
  // path's last component.
  const anyOf = (sources: string[]) => new RegExp(sources.join("|"), "is");
  const anyName = anyOf(lastFirst.flatMap(({ name }) => (name === undefined ? [] : `^${name}$`)));
  const anyPath = anyOf(lastFirst.flatMap(({ name, shape }) => (name === undefined ? shape.source : [])));
  return (relativePath, isFolder, holdsCredentials) => {
    const path = sep === "/" ? relativePath : relativePath.replaceAll(sep, "/");
    if (!anyName.test(path.slice(path.lastIndexOf("/") + 1)) && !anyPath.test(path)) return false;
    const match = lastFirst.find(({ shape, foldersOnly }) => (isFolder || !foldersOnly) && shape.test(path));
    return match?.hides === true && (!match.isByContent || (!isFolder && holdsCredentials?.() === true));
  };
}

/** Whether a path has a hidden name, or lies in a folder that has one. `roots` are the real paths of the workspaces. */
export function hasHiddenName(isHidden: HiddenTest, roots: string[], path: string, isFolder = false): boolean {
  return roots.some((root) => {
    const names = contains(root, path) && root !== path ? relative(root, path).split(sep) : [];
    return names.some((_, index) =>
      isHidden(names.slice(0, index + 1).join(sep), isFolder || index < names.length - 1, () => holdsCredentials(path)),
    );
  });
}

/** A link may lead to a file or to a folder. */
export const hidesLink = (isHidden: HiddenTest, path: string) => isHidden(path, false) || isHidden(path, true);

interface Pattern {
  shape: RegExp;
  /**
   * The source of the expression for the last path component. Set only if the pattern can't span several components.
   */
  name: string | undefined;
  hides: boolean;
  foldersOnly: boolean;
}

function compile(pattern: string): Pattern {
  const glob = pattern.replace(/^!/, "").replace(/\/$/, "");
  const body = glob.replace(/^\//, "").replace(/\*\*\/|\*\*$|\*+|\?|\[[!^]?[\w.-]+\]|\\?./gs, translate);
  return {
    shape: new RegExp(`${glob.includes("/") ? "^" : "(?:^|/)"}${body}$`, "is"),
    name: /\/|\*\*|\[/.test(glob) ? undefined : body,
    hides: !pattern.startsWith("!"),
    foldersOnly: pattern.endsWith("/"),
  };
}

function translate(token: string): string {
  if (token === "**/") return "(?:.*/)?";
  if (token === "**") return ".*";
  if (token.startsWith("*")) return "[^/]*";
  if (token === "?") return "[^/]";
  if (/^\[[!^]/.test(token)) return `[^/${token.slice(2).replace(/^-/, "\\-")}`;
  // Brackets also match literally, because web frameworks have folders with names such as "[id]".
  if (token.startsWith("[") && token.length > 1) return `(?:${token}|${token.replace(/[[\].]/g, "\\$&")})`;
  return token.slice(-1).replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
}
