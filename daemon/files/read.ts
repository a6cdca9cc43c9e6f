import { lstatSync, readdirSync } from "node:fs";
import type { Read } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { readAsSaved } from "./encoding.ts";
import { numberFor } from "./line-numbers.ts";
import { atEntry, loadFile } from "./regular-file.ts";
import type { Sighting } from "./sightings.ts";
import { countLineFeeds, hasBom } from "./text.ts";

const PAGE_BYTES = 24 * 1024;
const PAGE_LINES = 1000;

type Wanted = Partial<Pick<Read, "firstLine" | "maxLines" | "numbered">>;

/** One page of a text file, or of a folder's listing. */
export function readPage(path: string, wanted: Wanted, sighting: Pick<Sighting, "record">): Buffer {
  const isFolder = atEntry(path, (name) => lstatSync(name).isDirectory());
  const text = isFolder ? listFolder(path) : loadText(path, sighting);
  if (text.length === 0) return Buffer.from("[empty]");
  const lines = countLineFeeds(text) + (text.at(-1) === 0x0a ? 0 : 1);
  const first = wanted.firstLine || 1;
  if (first > lines) throw new Problem(`${path} has only ${lines} lines, so there is no line ${first}.`);
  const lastWanted = Math.min(lines, first - 1 + Math.min(wanted.maxLines || PAGE_LINES, PAGE_LINES));

  const lineEnd = (from: number) => text.indexOf(0x0a, from) + 1 || text.length;
  let start = 0;
  for (let line = 1; line < first; line++) start = lineEnd(start);
  const parts: Buffer[] = [];
  let next = first;
  for (let size = 0; next <= lastWanted; next++) {
    const number = Buffer.from(wanted.numbered && !isFolder ? numberFor(next) : "");
    const line = text.subarray(start, lineEnd(start));
    size += number.length + line.length;
    if (size > PAGE_BYTES && next > first) break;
    parts.push(number, ...(line.length > PAGE_BYTES ? cutLine(line, next) : [line]));
    start += line.length;
  }
  if (next <= lines) parts.push(Buffer.from(`[lines ${first}-${next - 1} of ${lines}; continue with line=${next}]`));
  return Buffer.concat(parts);
}

function cutLine(line: Buffer, number: number): Buffer[] {
  let end = PAGE_BYTES;
  // Back to the start of a UTF-8 character, which is at most four bytes long.
  while (end > PAGE_BYTES - 3 && (line.readUInt8(end) & 0xc0) === 0x80) end--;
  const note = `\n[line ${number} is cut after ${end} of its ${line.length} bytes; use a command to see the rest]\n`;
  return [line.subarray(0, end), Buffer.from(note)];
}

export function readWhole(path: string, most = Number.POSITIVE_INFINITY): Buffer {
  const bytes = loadFile(path)?.bytes;
  if (!bytes) throw new Problem(`There is no file ${path}.`, "Read its folder to see what is there.");
  if (bytes.length > most) throw new Problem(`${path} has ${bytes.length} bytes, and the most is ${most}.`);
  return bytes;
}

function loadText(path: string, sighting: Pick<Sighting, "record">): Buffer {
  const bytes = readWhole(path);
  sighting.record(bytes);
  const text = readAsSaved(bytes)?.utf8;
  if (text) return hasBom(text) ? text.subarray(3) : text;
  throw new Problem(
    `${path} is binary (${bytes.length} bytes), so it can't be shown as text.`,
    "Use a command such as file, xxd or iconv.",
  );
}

function listFolder(path: string): Buffer {
  const entries = inFolder(path, () => readdirSync(".", { withFileTypes: true }));
  const names = entries.map((entry) => `${entry.name}${entry.isDirectory() ? "/" : ""}\n`);
  return Buffer.from(names.sort().join(""));
}
