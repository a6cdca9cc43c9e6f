/** Lists the files of a patch that git wrote. It holds none of their lines in memory. */
import { Review_Status as Status } from "../../../common/gen/farhand/v1/review_pb.ts";
import type { Name } from "../file-names.ts";
import { type Entry, entryOf } from "./entry.ts";
import { forEachLine, linesFor, type Page } from "./lines.ts";
import { spellPath } from "./spelling.ts";

const START = "diff --git ";
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)/s;
const HEADER = /^(old mode|new mode|new file mode|deleted file mode|rename from|rename to|index \S+) (.*)/s;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** One "diff --git" of the patch. `start` and `end` are the offsets of its first and last byte. */
interface Section {
  names: string;
  headers: Record<string, string>;
  start: number;
  end: number;
  added: number;
  removed: number;
  lineCount: number;
  isBinary: boolean;
}

export async function filesOfPatch(patch: string): Promise<Entry[]> {
  // A file has several sections if it became a link or stopped being one, or if one patch was added to another.
  const byName = new Map<Name, Section[]>();
  for (const section of await sectionsOf(patch)) {
    const [, name] = namesOf(section);
    byName.set(name, [...(byName.get(name) ?? []), section]);
  }
  return [...byName].map(([name, sections]) => entryFor(patch, name, sections));
}

function entryFor(patch: string, name: Name, sections: Section[]): Entry {
  const [first, last] = [sections[0], sections.at(-1)];
  if (!first || !last) return entryOf(name);
  const sum = (count: (section: Section) => number) => sections.reduce((total, one) => total + count(one), 0);
  const [oldName] = namesOf(first);
  const [isNew, isGone] = ["new file mode" in first.headers, "deleted file mode" in last.headers];
  const kept = oldName === name ? Status.CHANGED : Status.RENAMED;
  const entry = entryOf(name, {
    status: isGone ? Status.DELETED : isNew ? Status.ADDED : kept,
    oldPath: oldName === name ? "" : spellPath(oldName),
    oldMode: first.headers["old mode"] ?? first.headers["deleted file mode"] ?? first.headers.index ?? "",
    newMode: last.headers["new mode"] ?? last.headers["new file mode"] ?? last.headers.index ?? "",
    added: sum(({ added }) => added),
    removed: sum(({ removed }) => removed),
    lineCount: sum(({ lineCount }) => lineCount),
    isBinary: sections.some(({ isBinary }) => isBinary),
  });
  async function read(page: Page) {
    for (const section of sections.filter(({ lineCount }) => lineCount > 0)) await readHunks(patch, section, page);
  }
  return { ...entry, oldName, bytes: sum(({ start, end }) => end - start), read };
}

async function sectionsOf(patch: string): Promise<Section[]> {
  const sections: Section[] = [];
  let [offset, isInHunks] = [0, false];
  await forEachLine(patch, {}, (line) => {
    const { text } = line;
    if (text.startsWith(START)) {
      const counts = { added: 0, removed: 0, lineCount: 0, isBinary: false };
      sections.push({ names: text.slice(START.length), headers: {}, start: offset, end: offset, ...counts });
      isInHunks = false;
    }
    offset += line.bytes + 1;
    const section = sections.at(-1);
    if (!section) return;
    section.end = offset - 1;
    if (text.startsWith("@@ ")) isInHunks = true;
    else if (isInHunks) {
      section.lineCount += linesFor(line);
      if (text.startsWith("+")) section.added++;
      if (text.startsWith("-")) section.removed++;
    } else if (text === "GIT binary patch" || text.startsWith("Binary files ")) section.isBinary = true;
    else {
      const [, key, value = ""] = HEADER.exec(text) ?? [];
      if (key) section.headers[key.startsWith("index") ? "index" : key] = value;
    }
  });
  return sections;
}

function readHunks(patch: string, { start, end }: Section, page: Page): Promise<void> {
  let isInHunks = false;
  return forEachLine(patch, { start, end }, ({ text, bytes }) => {
    const [, oldStart, newStart, heading] = HUNK.exec(text) ?? [];
    if (oldStart) page.beginHunk(Number(oldStart), Number(newStart), heading);
    else if (isInHunks) page.add(text.charAt(0) || " ", { text: text.slice(1), bytes: bytes - 1 });
    if (oldStart) isInHunks = true;
  });
}

/**
 * The names before and after. The header has "a/FOLDER/OLD b/FOLDER/NEW", where FOLDER is that of an inner repository.
 * Spaces aren't quoted, so the two are told apart by their lengths. OLD and NEW are equal, or in the rename's headers.
 */
function namesOf({ names, headers }: Section): [Name, Name] {
  const [from = "", to = ""] = [headers["rename from"], headers["rename to"]].map((name) => unquote(name ?? ""));
  const quoted = /^("(?:[^"\\]|\\.)*"|[^"]*?(?= ")) (.*)/s.exec(names);
  const space = (names.length - 1 + from.length - to.length) / 2;
  const [before = "", after = ""] = quoted ? quoted.slice(1) : [names.slice(0, space), names.slice(space + 1)];
  return [unquote(before).slice("a/".length), unquote(after).slice("b/".length)];
}

const unquote = (name: string): Name =>
  name.startsWith('"')
    ? name
        .slice(1, -1)
        .replace(/\\([0-7]{3}|.)/gs, (_, code: string) =>
          code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
        )
    : name;
