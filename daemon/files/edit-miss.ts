/** Says how an edit's old text differs from the closest place in the file. */
import { MARK } from "../secrets/masker.ts";
import { fold } from "./look-alikes.ts";
import { sharedStart } from "./text.ts";

/** A partial match is a coincidence if it is shorter than this and also less than half of the old text. */
const LEAST_SHARED = 16;
/** Search for at most this many characters. That is enough to find a place, and stays fast on repetitive text. */
const MOST_SEARCHED = 250;
/** Of a long line, this many characters are quoted on each side of the difference. */
const QUOTED_AROUND = 80;
const NAMES: Record<string, string> = {
  "\u00a0": "no-break space",
  "\u00ad": "soft hyphen",
  "\u200b": "zero-width space",
  "\u202f": "narrow no-break space",
  "\ufeff": "byte order mark",
  "\r": "carriage return",
};

/** Undefined if no place in the file is close. */
export function describeMiss(content: string, oldText: string): string | undefined {
  const [file, old] = [fold(content, { dropsBlanks: true }), fold(oldText, { dropsBlanks: true })];
  const head = longestFound(file.text, old.text.length, (length) => old.text.slice(0, length));
  const tail = longestFound(file.text, old.text.length, (length) => old.text.slice(old.text.length - length));
  const shared = head.length >= tail.length ? head : tail;
  if (!shared.trim() || shared.length < Math.min(LEAST_SHARED, old.text.length / 2)) return undefined;

  // Folding keeps every line feed, so lines have the same numbers before and after it.
  const lineAt = (text: string, at: number) => text.slice(0, at).split("\n").length - 1;
  const sharedFrom = shared === head ? 0 : old.text.length - shared.length;
  const first = lineAt(file.text, file.text.indexOf(shared)) - lineAt(old.text, sharedFrom);
  const [lines, olds] = [content.split("\n"), oldText.split("\n")];
  for (const [index, wanted] of olds.entries()) {
    const line = lines[first + index];
    if (line === undefined) return `The old text goes past the ${first + index < 0 ? "start" : "end"} of the file.`;
    // The old text may begin and end in the middle of a line.
    const [isFirst, isLast] = [index === 0, index === olds.length - 1];
    if (
      isFirst && isLast
        ? line.includes(wanted)
        : isFirst
          ? line.endsWith(wanted)
          : isLast
            ? line.startsWith(wanted)
            : line === wanted
    )
      continue;
    const skipped = isFirst ? startIn(line, wanted, isLast) : 0;
    return difference(first + index + 1, [...line], [...line.slice(0, skipped)].length, [...wanted]);
  }
  return oldText.includes(MARK.toString())
    ? "It has a value that is masked. Edit only the text around that."
    : undefined;
}

/** The longest `partOf(length)` that occurs in `text`, by binary search. Each part must contain the shorter ones. */
function longestFound(text: string, most: number, partOf: (length: number) => string): string {
  let [found, missing] = [0, Math.min(most, MOST_SEARCHED) + 1];
  while (missing - found > 1) {
    const length = Math.floor((found + missing) / 2);
    if (text.includes(partOf(length))) found = length;
    else missing = length;
  }
  return partOf(found);
}

/** Where in a line the old text's first line is meant to begin. */
function startIn(line: string, wanted: string, isLast: boolean): number {
  const [whole, part] = [fold(line, { dropsBlanks: true }), fold(wanted, { dropsBlanks: true }).text];
  const head = longestFound(whole.text, part.length, (length) => part.slice(0, length));
  const tail = longestFound(whole.text, part.length, (length) => part.slice(part.length - length));
  const find = (text: string) => (isLast ? whole.text.indexOf(text) : whole.text.lastIndexOf(text));
  const at = head.length >= tail.length ? find(head) : find(tail) + tail.length - part.length;
  // Blanks that the old text begins with are compared with those before its first word.
  return Math.max(0, (/^\s/.test(wanted) ? whole.ends : whole.starts)[Math.max(at, 0)] ?? 0);
}

function difference(number: number, line: string[], skipped: number, wanted: string[]): string {
  const same = sharedStart(wanted, line.slice(skipped));
  const at = skipped + same;
  const quoted = line.slice(Math.max(0, at - QUOTED_AROUND), at + QUOTED_AROUND).join("");
  const escaped = JSON.stringify(quoted).replace(/(?! )[\p{C}\p{Z}\p{M}\p{Default_Ignorable_Code_Point}]/gu, (one) =>
    one.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
  return (
    `At the closest place, line ${number} has ${named(line, at)} where the old text has ${named(wanted, same)}. ` +
    `As a JSON string, ${[...quoted].length < line.length ? "that part of the" : "the"} line is ${escaped}. ` +
    "Use the file's own characters, in the new text too."
  );
}

function named(line: string[], at: number): string {
  const one = line[at];
  if (one === undefined) return "the line's end";
  if (one === " " || one === "\t") {
    const [kind, count] = [one === " " ? "space" : "tab", line.slice(at).join("").search(`[^${one}]|$`)];
    return count === 1 ? `a ${kind}` : `${count} ${kind}s`;
  }
  if (/[!-~]/.test(one)) return JSON.stringify(one);
  const name =
    NAMES[one] ?? (/\p{M}/u.test(one) ? "a combining accent" : /[\p{C}\p{Z}]/u.test(one) ? "invisible" : one);
  return `U+${one.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")} (${name})`;
}
