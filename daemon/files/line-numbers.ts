/** The line numbers that a read shows, and what happens when a model copies them into an edit or a write. */
import { Problem } from "../../common/problem.ts";

/** Hardly any file has lines that begin like this, so a copied number stands out from the file's own text. */
export const numberFor = (line: number) => `${line}→`;
const OWN_NUMBER = /^ *(\d+)→/;
/** Also matches the line numbers of `cat -n` and `grep -n`. */
const ANY_NUMBER = /^(?: *(?=\d+[→\t]))?(\d+)([→\t:])/;
/** A line shorter than this may equal one of the file's lines by chance. */
const LEAST_TELLING = 8;

export interface Replacement {
  oldText: string;
  newText: string;
  /** The old text began with a line number, so it must match at the start of a line. */
  startsLine?: boolean;
}

const linesOf = (text: string) => text.replace(/\n$/, "").split("\n");

/**
 * Strips copied line numbers from an edit. Undefined unless the old text's lines are numbered consecutively. The first
 * line may lack its number, since a copy can begin after it.
 */
export function withoutLineNumbers({ oldText, newText }: Replacement): Replacement | undefined {
  const [olds, news] = [linesOf(oldText), linesOf(newText)];
  const startsLine = ANY_NUMBER.test(oldText);
  const marks = olds.slice(startsLine ? 0 : 1).map((line) => ANY_NUMBER.exec(line));
  const [first, separator] = [Number(marks[0]?.[1]), marks[0]?.[2]];
  const isInOrder = marks.every((mark, at) => mark?.[2] === separator && Number(mark?.[1]) === first + at);
  // Alone, "10:30" is more likely a time than a numbered line.
  if (!separator || !isInOrder || (marks.length === 1 && separator !== "→")) return undefined;

  // A number far from the edited lines, such as a status code, is part of the new text.
  const isNumbered = (line: string) => {
    const mark = ANY_NUMBER.exec(line);
    return mark?.[2] === separator && Math.abs(Number(mark[1]) - first) <= olds.length + news.length;
  };
  // Real files have lines that begin with a number and a tab or colon. If only some new lines do, it is ambiguous.
  if (separator !== "→" && news.some(isNumbered) && !news.slice(startsLine ? 0 : 1).every(isNumbered)) return undefined;
  const bare = (text: string) =>
    text
      .split("\n")
      .map((line) => (isNumbered(line) ? line.replace(ANY_NUMBER, "") : line))
      .join("\n");
  return bare(oldText) ? { oldText: bare(oldText), newText: bare(newText), startsLine } : undefined;
}

/**
 * Throws if `written` has line numbers copied from a read. That is so if they count up on most lines, or if one stands
 * before a line that `file` already has. `firstLine` is the line where an edit begins.
 */
export function requireNoLineNumbers(written: string, file: Buffer | undefined, firstLine?: number): void {
  if (!written.includes("→")) return;
  const lines = written.split(/\r?\n/).filter(Boolean);
  const numbered = lines.flatMap((line) => {
    const mark = OWN_NUMBER.exec(line);
    return mark ? { line, number: Number(mark[1]), rest: line.slice(mark[0].length) } : [];
  });
  const [first] = numbered;
  if (!first) return;
  const existing = file?.toString().split(/\r?\n/) ?? [];
  const known = new Set(existing);
  const isCopied = numbered.some(
    ({ line, number, rest }) =>
      !known.has(line) && (rest.length < LEAST_TELLING ? rest && existing[number - 1] === rest : known.has(rest)),
  );
  const inOrder = numbered.filter(({ number }, at) => number - 1 === numbered[at - 1]?.number).length;
  const countsUp = first.number === firstLine || (inOrder > 0 && inOrder * 2 >= numbered.length);
  const isLikeRead = countsUp && numbered.length * 2 > lines.length && !existing.some((line) => OWN_NUMBER.test(line));
  if (!isCopied && !isLikeRead) return;
  throw new Problem(
    `Your text has line numbers, such as "${numberFor(first.number)}". A read adds those, and they are no part of a file. Nothing was changed.`,
    "Send the text without them. If the file really needs such lines, write it with a command.",
  );
}
