import { Problem } from "../../common/problem.ts";

const NOTHING = /[ \t]*(?:#.*)?(?:\n|$)/y;
const NAME = /[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=/y;
const QUOTED = /[ \t]*(?:"((?:[^"\\]|\\[\s\S])*)"|'([^']*)'|`([^`]*)`)/y;
/** A `#` starts a comment only after a space, because passwords hold them too. */
const BARE = /(?![ \t]*["'`])(.*?)(?=[ \t]#|\n|$)/y;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", '"': '"', "\\": "\\", $: "$" };

/** The variables of a .env file. If a name is repeated, the last value wins. `$OTHER` is not expanded. */
export function parseDotenv(saved: string, path: string): Map<string, string> {
  const text = saved.replace(/\r\n?/g, "\n");
  const variables = new Map<string, string>();
  let position = 0;
  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = position;
    const found = pattern.exec(text);
    if (found) position = pattern.lastIndex;
    return found;
  }
  function takeValue(): string | undefined {
    const [quoted, double, single, backticked] = take(QUOTED) ?? [];
    if (quoted === undefined) return take(BARE)?.[1]?.trim();
    return double?.replace(/\\(.)/g, (found, letter: string) => ESCAPES[letter] ?? found) ?? single ?? backticked;
  }

  while (position < text.length) {
    if (take(NOTHING)) continue;
    const start = position;
    const name = take(NAME)?.[1];
    const value = takeValue();
    if (name === undefined || value === undefined || !take(NOTHING)) {
      // The error doesn't quote the line, because it may hold a secret.
      throw new Problem(
        `Can't read ${path}, line ${text.slice(0, start).split("\n").length}.`,
        "Write it as NAME=value, and close any quote that it opens. Nothing was imported.",
      );
    }
    variables.set(name, value);
  }
  return variables;
}
