import { Problem } from "../../common/problem.ts";
import { readAsSaved, requireWritable } from "./encoding.ts";
import { loadFile, replaceFile } from "./regular-file.ts";
import type { Sighting } from "./sightings.ts";
import { countLineFeeds, toCrlf, usesCrlf } from "./text.ts";

const MAX_COUNTED_MATCHES = 100;

/** One character for each byte, so that searching never has to decode the file. */
const asBytes = (text: string) => Buffer.from(text).toString("latin1");
const toLf = (text: string) => text.replaceAll("\r\n", "\n");

/** Replaces the one place where `oldText` stands, whatever its line ends. No other byte of the file changes. */
export function editFile(path: string, oldText: string, newText: string, sighting: Sighting): string {
  if (!oldText) throw new Problem("The old text is empty.", "Give the text to replace, or write the whole file.");
  if (oldText === newText) throw new Problem("The old and the new text are the same, so there is nothing to change.");
  const file = loadFile(path);
  if (!file) throw new Problem(`There is no file ${path}.`, "Write it to create it.");
  sighting.requireUnchanged(file.bytes);
  const saved = readAsSaved(file.bytes);
  if (!saved) throw new Problem(`${path} is binary, so it can't be edited as text.`);
  requireWritable(saved, Buffer.from(oldText), Buffer.from(newText), path);
  const bytes = saved.utf8;

  const wanted = toLf(asBytes(oldText));
  const match = onlyMatch(toLf(bytes.toString("latin1")), wanted, path);
  const start = advance(bytes, 0, match);
  const end = advance(bytes, start, wanted.length);
  // In GBK, Big5 and Shift JIS, a character's second byte can look like a letter or a backslash.
  const isInCharacter = (at: number) => (bytes[at - 1] ?? 0) >= 0x80 && (bytes[at] ?? 0) >= 0x40;
  if (saved.isUnknown && isInCharacter(start)) {
    throw new Problem(
      `${path} isn't UTF-8, and the old text may begin in the middle of a character. Nothing was changed.`,
      "Begin the old text at a space or at the start of a line.",
    );
  }

  // The new text takes the line ends of the lines that it replaces.
  const lines = bytes.subarray(start, bytes.indexOf(0x0a, end - 1) + 1 || bytes.length);
  const crlf = usesCrlf(lines.includes(0x0a) ? lines : bytes);
  const replacement = Buffer.from(crlf ? toCrlf(newText) : newText);
  const edited = saved.encode(Buffer.concat([bytes.subarray(0, start), replacement, bytes.subarray(end)]));
  replaceFile(path, edited, file.stats);
  sighting.record(edited);
  return `Edited ${path} at line ${countLineFeeds(bytes.subarray(0, start)) + 1}.`;
}

function onlyMatch(text: string, wanted: string, path: string): number {
  const first = text.indexOf(wanted);
  let count = 0;
  for (let at = first; at !== -1 && count < MAX_COUNTED_MATCHES; at = text.indexOf(wanted, at + 1)) count++;
  if (count === 1) return first;
  if (count === 0) {
    throw new Problem(
      `The old text matches 0 places in ${path}, so nothing was changed.`,
      "Read the file again and copy the text exactly, with its indentation.",
    );
  }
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
