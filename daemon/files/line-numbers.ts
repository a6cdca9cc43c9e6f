/** The line numbers that a read shows, and what happens when a model copies them into an edit or a write. */
import { Problem } from "../../common/problem.ts";

/** Hardly any file has lines that begin like this, so a copied number can be told from the file's own text. */
export const numberFor = (line: number) => `${line}→`;
const OWN_NUMBER = /^ *\d+→/;
/** Also those of `cat -n` and `grep -n`. */
const ANY_NUMBER = /^ *(\d+)([→\t:])/;

export interface Replacement {
  oldText: string;
  newText: string;
}

/** Undefined unless the old text's lines are numbered in order. A copy may begin after its first line's number. */
export function withoutLineNumbers({ oldText, newText }: Replacement): Replacement | undefined {
  const marks = oldText
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => ANY_NUMBER.exec(line));
  if (!marks[0]) marks.shift();
  const [, first, separator] = marks[0] ?? [];
  const isInOrder = marks.every((mark, at) => mark?.[2] === separator && Number(mark?.[1]) === Number(first) + at);
  // Alone, "10:30" is more likely a time than a numbered line.
  if (!first || !isInOrder || (marks.length === 1 && separator !== "→")) return undefined;
  const number = new RegExp(`(?<=^|\\n) *\\d+${separator}`, "g");
  const bare = { oldText: oldText.replace(number, ""), newText: newText.replace(number, "") };
  return bare.oldText ? bare : undefined;
}

/** Throws if most lines of `written` are numbered, or if one is a line of `file` with a number before it. */
export function requireNoLineNumbers(written: string, file: Buffer | undefined): void {
  if (!written.includes("→")) return;
  const lines = written.split(/\r?\n/).filter(Boolean);
  const numbered = lines.filter((line) => OWN_NUMBER.test(line));
  if (numbered.length === 0) return;
  const existing = file?.toString().split(/\r?\n/) ?? [];
  const [isMostly, known] = [numbered.length * 2 > lines.length, new Set(existing)];
  const isCopied = numbered.some((line) => !known.has(line) && known.has(line.replace(OWN_NUMBER, "")));
  if (!isCopied && (!isMostly || existing.some((line) => OWN_NUMBER.test(line)))) return;
  throw new Problem(
    `Your text has line numbers, such as "${OWN_NUMBER.exec(numbered[0] ?? "")?.[0]}". A read adds those, and they are no part of a file. Nothing was changed.`,
    "Send the text without them. If the file really needs such lines, write it with a command.",
  );
}
