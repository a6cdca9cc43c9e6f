/**
 * Git for Windows checks files out with CRLF and commits them with LF. So a checkout, a stash or a formatter can change
 * every line ending of a file without git seeing a change. Farhand's byte-exact trees do differ, so merges and warnings
 * must allow for that.
 */
import { readFileSync, writeFileSync } from "node:fs";
import { fileAt } from "./copy.ts";
import { type Name, nameList, namesIn, pathOf } from "./file-names.ts";
import type { Git } from "./git.ts";
import { settingIn } from "./git-config.ts";
import type { Original } from "./original.ts";

/** A larger file is left as it is. */
const MAX_TEXT_BYTES = 64 * 2 ** 20;

/** Those of the names whose line ends git converts in the owner's repository. */
export async function convertedAmong({ repository, settings }: Original, names: Name[]): Promise<Name[]> {
  const byDefault = /^(true|input|yes|on|1)$/i.test(settingIn(settings.all, "core.autocrlf") ?? "");
  const answer = await repository.git(["check-attr", "-z", "--stdin", "text", "eol"], { input: nameList(names) });
  // For each name and attribute: the name, the attribute and its value.
  const fields = answer.toString("latin1").split("\0");
  return names.filter((_, at) => {
    const [text, eol] = [fields[6 * at + 2], fields[6 * at + 5]];
    return text === "unspecified" ? byDefault || eol === "lf" || eol === "crlf" : text !== "unset";
  });
}

/** Gives the named text files in `top` the line endings that they have in `models`. Returns the names it changed. */
export function copyLineEnds(models: string, top: string, names: Name[]): Name[] {
  const changed: Name[] = [];
  for (const name of names) {
    const [lineEnd, text] = [/\r?\n/.exec(textAt(models, name))?.[0], textAt(top, name)];
    const converted = lineEnd ? text.replace(/\r?\n/g, lineEnd) : text;
    if (converted === text) continue;
    writeFileSync(pathOf(top, name), converted, "latin1");
    changed.push(name);
  }
  return changed;
}

/** The file's content, or an empty string if it isn't a text file or is too large. */
function textAt(top: string, name: Name): string {
  const stats = fileAt(top, name);
  const text = stats?.isFile() && stats.size <= MAX_TEXT_BYTES ? readFileSync(pathOf(top, name), "latin1") : "";
  return text.includes("\0") ? "" : text;
}

/** The files that differ between two trees in more than their line ends. */
export async function differingBeyondLineEnds(git: Git, from: string, to: string): Promise<Set<Name>> {
  const flags = ["-r", "-z", "--no-renames", "--raw", "--numstat", "--ignore-cr-at-eol"];
  const fields = namesIn(await git(["diff-tree", ...flags, from, to]));
  const differing = new Set<Name>();
  // First come pairs of ":MODE MODE ..." and a name, and then rows of counted lines.
  for (let field = fields.shift(); field; field = fields.shift()) {
    const [, before, after] = /^:(\d+) (\d+)/.exec(field) ?? [];
    const name = before ? (fields.shift() ?? "") : field.replace(/^.*?\t.*?\t/, "");
    if (before ? before !== after : !field.startsWith("0\t0\t")) differing.add(name);
  }
  return differing;
}
