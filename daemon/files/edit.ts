import { isUtf8 } from "node:buffer";
import { Problem } from "../../common/problem.ts";
import { describeMiss } from "./edit-miss.ts";
import { readAsSaved, requireWritable } from "./encoding.ts";
import { type Replacement, requireNoLineNumbers, withoutLineNumbers } from "./line-numbers.ts";
import { nearMatch } from "./near-match.ts";
import { loadFile, replaceFile } from "./regular-file.ts";
import type { Sighting } from "./sightings.ts";
import { countLineFeeds, toCrlf, usesCrlf } from "./text.ts";

const MAX_COUNTED_MATCHES = 100;
/** A larger file gets only the exact search, because a fuzzy search blocks the keeper. */
const MAX_COMPARED_BYTES = 2 * 2 ** 20;
const KEPT_OWN =
  " The old text differed from the file only in blanks or look-alike characters. The file keeps its own.";
const COPY_EXACTLY = "Read the file again and copy the text exactly, with its indentation and without line numbers.";

/** One character for each byte, so that searching never has to decode the file. */
const asBytes = (text: string) => Buffer.from(text).toString("latin1");
const toLf = (text: string) => text.replaceAll("\r\n", "\n");

/** A byte range of the file, counted as if all line endings were LF, and the text that replaces it. */
interface Change {
  at: number;
  length: number;
  text: string;
  /** How the edit was understood, if it wasn't taken literally. */
  remark?: string;
}

/** Hides the values that a job may not see. */
type Mask = (bytes: Buffer) => Buffer;

/** Replaces the one place where `oldText` stands, whatever its line ends. No other byte of the file changes. */
export function editFile(path: string, oldText: string, newText: string, sighting: Sighting, mask: Mask): string {
  if (!oldText) throw new Problem("The old text is empty.", "Give the text to replace, or write the whole file.");
  const file = loadFile(path);
  if (!file) throw new Problem(`There is no file ${path}.`, "Write it to create it.");
  sighting.requireUnchanged(file.bytes);
  const saved = readAsSaved(file.bytes);
  if (!saved) throw new Problem(`${path} is binary, so it can't be edited as text.`);
  const bytes = saved.utf8;

  const { at, length, text, remark = "" } = findChange(bytes, { oldText: toLf(oldText), newText }, path, mask);
  if (oldText === newText) throw new Problem("The old and the new text are the same, so there is nothing to change.");
  const start = advance(bytes, 0, at);
  const end = advance(bytes, start, length);
  const line = countLineFeeds(bytes.subarray(0, start)) + 1;
  requireNoLineNumbers(text, bytes, line);
  requireWritable(saved, bytes.subarray(start, end), Buffer.from(text), path);
  // In GBK, Big5 and Shift JIS, a character's second byte can look like a letter or a backslash.
  const isInCharacter = (at: number) => (bytes[at - 1] ?? 0) >= 0x80 && (bytes[at] ?? 0) >= 0x40;
  if (saved.isUnknown && isInCharacter(start)) {
    throw new Problem(
      `${path} isn't UTF-8, and the old text may begin in the middle of a character. Nothing was changed.`,
      "Begin the old text at a space or at the start of a line.",
    );
  }

  // The new text takes the line ends of the lines that it replaces.
  const lines = bytes.subarray(start, bytes.indexOf(0x0a, Math.max(start, end - 1)) + 1 || bytes.length);
  const crlf = usesCrlf(lines.includes(0x0a) ? lines : bytes);
  const replacement = Buffer.from(crlf ? toCrlf(text) : text);
  const edited = saved.encode(Buffer.concat([bytes.subarray(0, start), replacement, bytes.subarray(end)]));
  replaceFile(path, edited, file.stats);
  sighting.record(edited);
  return `Edited ${path} at line ${line}.${remark}`;
}

function findChange(bytes: Buffer, given: Replacement, path: string, mask: Mask): Change {
  const content = toLf(bytes.toString("latin1"));
  const isSmall = Math.max(bytes.length, given.oldText.length) <= MAX_COMPARED_BYTES;
  const find = ({ oldText, newText, startsLine }: Replacement): Change | undefined => {
    const wanted = asBytes(oldText);
    const at = onlyMatch(content, wanted, path);
    if (at !== undefined)
      return startsLine && !isLineStart(content, at) ? undefined : { at, length: wanted.length, text: newText };
    const near = isSmall && isUtf8(bytes) && nearMatch(toLf(bytes.toString()), oldText, toLf(newText));
    if (!near) return undefined;
    if (startsLine && !isLineStart(content, Buffer.byteLength(near.before.slice(0, near.matchedAt)))) return undefined;
    return {
      at: Buffer.byteLength(near.before),
      length: Buffer.byteLength(near.replaced),
      text: near.text,
      remark: KEPT_OWN,
    };
  };
  // What looks like line numbers may be part of the file, so try the text as given first.
  const literal = find(given);
  if (literal) return literal;
  const unnumbered = withoutLineNumbers(given);
  const change = unnumbered && find(unnumbered);
  if (change) return { ...change, remark: ` The line numbers in your text were left out.${change.remark ?? ""}` };

  // The error quotes the file, so it uses the masked text that a read would show.
  const closest = isSmall && describeMiss(toLf(mask(bytes).toString()), (unnumbered ?? given).oldText);
  throw new Problem(`The old text matches 0 places in ${path}, so nothing was changed.`, closest || COPY_EXACTLY);
}

/** Only indentation or a byte order mark comes before `at` in its line. */
const isLineStart = (content: string, at: number) =>
  /^(\xef\xbb\xbf)?[ \t]*$/.test(content.slice(0, at).slice(content.lastIndexOf("\n", at - 1) + 1));

/** Undefined if there is no match. */
function onlyMatch(text: string, wanted: string, path: string): number | undefined {
  const first = text.indexOf(wanted);
  let count = 0;
  for (let at = first; at !== -1 && count < MAX_COUNTED_MATCHES; at = text.indexOf(wanted, at + 1)) count++;
  if (count <= 1) return count === 1 ? first : undefined;
  throw new Problem(
    `The old text matches ${count}${count === MAX_COUNTED_MATCHES ? " or more" : ""} places in ${path}, so nothing was changed.`,
    "Include enough of the lines around it to match only one.",
  );
}

/** The position `steps` bytes after `from`, counting each CRLF as one. */
function advance(bytes: Buffer, from: number, steps: number): number {
  let position = from;
  for (let step = 0; step < steps; step++) position += bytes[position] === 0x0d && bytes[position + 1] === 0x0a ? 2 : 1;
  return position;
}
