import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { editFile as edit } from "../../../daemon/files/edit.ts";
import { readPage } from "../../../daemon/files/read.ts";
import { sightingOf } from "../../../daemon/files/sightings.ts";
import { writeFile as write } from "../../../daemon/files/write.ts";
import { Journal } from "../../../daemon/jobs/journal.ts";
import { scratchFolder } from "./scratch.ts";

const BOM = "\xef\xbb\xbf";

/** Contents are given one character to a byte. */
function fileWith(bytes) {
  const path = join(scratchFolder(), "file");
  writeFileSync(path, bytes, "latin1");
  return path;
}
const bytesOf = (path) => readFileSync(path, "latin1");

let journal;
beforeEach(() => {
  journal = new Journal(join(scratchFolder(), "journal.db"));
  return () => journal.close();
});
const page = (path, firstLine = 0, more = {}) =>
  readPage(path, { firstLine, ...more }, sightingOf(journal, "task", path)).toString();
const writeFile = (path, content, scope = "task") => write(path, content, sightingOf(journal, scope, path));
const editFile = (path, oldText, newText, mask = (bytes) => bytes) =>
  edit(path, oldText, newText, sightingOf(journal, "task", path), mask);

test("a short file is read as it is", () => {
  expect(page(fileWith("a\r\n\tb"))).toBe("a\r\n\tb");
  expect(page(fileWith(""))).toBe("[empty]");
});

test("a long file is read in pages that say how to go on", () => {
  const path = fileWith(Array.from({ length: 1500 }, (_, index) => `${index + 1}\n`).join(""));
  expect(page(path)).toMatch(/^1\n.*\n1000\n\[lines 1-1000 of 1500; continue with line=1001]$/s);
  expect(page(path, 1001)).toMatch(/^1001\n.*\n1500\n$/s);
  expect(() => page(path, 1501)).toThrow(/only 1500 lines/);
  expect(page(fileWith(`${"x".repeat(1023)}\n`.repeat(30)))).toMatch(/\[lines 1-24 of 30; continue with line=25]$/);
});

test("one enormous line is cut between characters", () => {
  const text = page(fileWith(`x${"\xc3\xa9".repeat(50_000)}\nnext\n`));
  expect(text).toMatch(/é\n\[line 1 is cut after .*\n\[lines 1-1 of 2; continue with line=2]$/);
  expect(Buffer.byteLength(text)).toBeLessThan(32 * 1024);
});

test("a folder is listed", () => {
  const folder = dirname(fileWith(""));
  mkdirSync(join(folder, "a"));
  expect(page(folder)).toBe("a/\nfile\n");
});

test("binary, huge, missing and FIFO files each get their own answer", () => {
  const path = fileWith("a\0b");
  expect(() => page(path)).toThrow(/is binary/);
  truncateSync(path, 2 ** 30);
  expect(() => page(path)).toThrow(/at most 32 MiB/);
  expect(() => page(`${path}2`)).toThrow(/no file/);
  execFileSync("mkfifo", [`${path}2`]);
  expect(() => page(`${path}2`)).toThrow(/FIFO/);
  expect(() => writeFile(`${path}2`, "")).toThrow(/FIFO/);
});

test("a write makes its folders and leaves no draft behind", () => {
  const path = join(scratchFolder(), "a", "b", "file");
  expect(writeFile(path, "é\n")).toMatch(/^Created/);
  expect([readFileSync(path, "utf8"), readdirSync(dirname(path))]).toEqual(["é\n", ["file"]]);
});

test("a write keeps the mode, byte order mark and line ends of the file it replaces", () => {
  const path = fileWith(`${BOM}old\r\n`);
  chmodSync(path, 0o751);
  writeFile(path, "a\nb\r\n");
  expect([bytesOf(path), statSync(path).mode & 0o777]).toEqual([`${BOM}a\r\nb\r\n`, 0o751]);
});

test.each([
  ["LF matches CRLF", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"],
  ["mixed line ends stay", "a\nb\r\nc\nd\r\n", "b", "1\n2", "a\n1\r\n2\r\nc\nd\r\n"],
  ["a match may begin at a line end", "a\r\nb\r\n", "\nb", "", "a\r\n"],
  ["other encodings and a BOM stay", `${BOM}\xff\xe9 old \x80`, "old", "é", `${BOM}\xff\xe9 \xc3\xa9 \x80`],
  ["replacement patterns are text", "a.c abc", "a.c", "$& $1 $$", "$& $1 $$ abc"],
])("an edit changes nothing else: %s", (_name, before, oldText, newText, after) => {
  const path = fileWith(before);
  editFile(path, oldText, newText);
  expect(bytesOf(path)).toBe(after);
});

test("an edit that doesn't match exactly once is refused with the count", () => {
  const path = fileWith("aaa b b b");
  expect(() => editFile(path, "b", "c")).toThrow(/matches 3 places/);
  expect(() => editFile(path, "aa", "c")).toThrow(/matches 2 places/);
  expect(() => editFile(path, "z", "c")).toThrow(/matches 0 places/);
  expect(() => editFile(path, "", "c")).toThrow(/empty/);
  expect(bytesOf(path)).toBe("aaa b b b");
});

const ENCODINGS = {
  "UTF-8": (text) => Buffer.from(text),
  "UTF-8 with a mark": (text) => Buffer.from(`\ufeff${text}`),
  "UTF-16LE": (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  "UTF-16BE": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
};

test.each(Object.entries(ENCODINGS))(
  "a file in %s reads as its text, and is the same bytes outside an edit or write",
  (_, encode) => {
    const path = join(scratchFolder(), "mon café.txt");
    const side = fc.array(fc.constantFrom("a", " ", "\t", "é ", "€ ", "\n", "\r\n")).map((parts) => parts.join(""));
    const property = fc.property(side, side, (before, after) => {
      writeFileSync(path, encode(`${before}<déjà>${after}`));
      expect(page(path)).toBe(`${before}<déjà>${after}`);
      editFile(path, "<déjà>", "<über 5 €>");
      expect(readFileSync(path)).toEqual(encode(`${before}<über 5 €>${after}`));
      writeFile(path, "naïve");
      expect(readFileSync(path)).toEqual(encode("naïve"));
    });
    fc.assert(property, { seed: 11, numRuns: 30 });
  },
);

test.each([
  ["GBK", "\xd6\xd0\xce\xc4"],
  ["GBK that partly passes for UTF-8", "\xd2\xbb\xd6\xd0\xce\xc4"],
  ["Shift JIS", "\x95\x5c"],
  ["Windows-1251", "\xec\xe8\xf0"],
  ["Latin-1", "\xfcber"],
])("a file in %s takes new ASCII, and refuses any other new text with the cause", (_name, word) => {
  const path = fileWith(`${word} old`);
  for (const text of ["新", "é", "5°", "…", "\ufffd"]) {
    expect(() => editFile(path, "old", text)).toThrow(/isn't UTF-8/);
    expect(() => writeFile(path, text)).toThrow(/isn't UTF-8/);
  }
  editFile(path, "old", "new");
  expect(bytesOf(path)).toBe(`${word} new`);
});

test("an edit keeps the accents of a Latin-1 file, splits no character, and leaves a binary file alone", () => {
  const [latin, japanese, binary] = [fileWith("caf\xe9 5 \x80"), fileWith("\x95\x5cn"), fileWith("old\0")];
  editFile(latin, "café 5 €", "café 6 €");
  expect(page(latin)).toBe("café 6 €");
  expect(() => editFile(japanese, "\\n", "")).toThrow(/middle of a character/);
  expect(() => editFile(binary, "old", "new")).toThrow(/is binary/);
  expect([latin, japanese, binary].map(bytesOf)).toEqual(["caf\xe9 6 \x80", "\x95\x5cn", "old\0"]);
});

test("a file that has changed since its task saw it is neither edited nor overwritten until it is read again", () => {
  const path = fileWith("one");
  page(path);
  editFile(path, "one", "two");
  editFile(path, "two", "three");
  writeFile(path, "three, and the owner's line", "another");
  expect(() => editFile(path, "three", "four")).toThrow(/changed since you last read it/);
  expect(() => writeFile(path, "four")).toThrow(/changed since/);
  page(path);
  editFile(path, "three", "four");
  expect(bytesOf(path)).toBe("four, and the owner's line");
});

const textFile = (text) => fileWith(Buffer.from(text).toString("latin1"));

test("a read numbers a file's lines and keeps to its limit, and a full page still fits an excerpt", () => {
  const path = fileWith("a\n\n\tc\nd");
  expect(page(path, 0, { numbered: true })).toBe("1→a\n2→\n3→\tc\n4→d");
  expect(page(path, 2, { numbered: true, maxLines: 2 })).toBe("2→\n3→\tc\n[lines 2-3 of 4; continue with line=4]");
  expect(page(path, 4, { maxLines: 2 ** 32 - 1 })).toBe("d");
  expect(page(dirname(path), 0, { numbered: true })).toBe("file\n");
  const long = fileWith(`${"\n".repeat(1e6)}${`${"x".repeat(23)}\n`.repeat(2000)}`);
  expect(Buffer.byteLength(page(long, 1e6 + 1, { numbered: true }))).toBeLessThan(25 * 1024);
});

test.each([
  ["both texts numbered", "a\n\tb\nc\n", "2→\tb\n3→c\n", "2→\tB\nnew\n3→c\n", "a\n\tB\nnew\nc\n"],
  ["only the old text numbered", "a\nb\n", "1→a\n2→b", "x", "x\n"],
  ["numbers from the second line on", "a\nb\n", "a\n2→b", "a\n2→c", "a\nc\n"],
  ["the numbers of cat -n", "a\nb\n", "     1\ta\n     2\tb", "     1\ta\n     2\tc", "a\nc\n"],
  ["numbers that are the file's own", "1→2\n2→3\n", "2→3", "2→4\n3→5", "1→2\n2→4\n3→5\n"],
  ["a key in new text, beside grep's numbers", "a:\nb:\n", "1:a:\n2:b:", "a:\n  2: x\n404: y", "a:\n  2: x\n404: y\n"],
  ["a row in new text, beside cat's numbers", "a\nb\n", "1\ta\n2\tb", "a\n70\tb", "a\n70\tb\n"],
  [
    "a table's own numbers and a look-alike",
    "1\ta\u00a0b\n2\tc\n",
    "1\ta b\n2\tc",
    "1\ta b\n2\td",
    "1\ta\u00a0b\n2\td\n",
  ],
  ["numbers and a look-alike", "x\na\u00a0b\n", "2→a b", "2→a c", "x\na\u00a0c\n"],
  ["an arrow that is no line number", "a\nb\n", "b", "16→17: new index", "a\n16→17: new index\n"],
  ["a no-break space", "é\nprix\u00a0: 5\n", "prix : 5", "prix : 15", "é\nprix\u00a0: 15\n"],
  ["a no-break space in the old text", "a b c\n", "a\u00a0b c", "a\u00a0b d", "a b d\n"],
  ["curly quotes and a dash", "“it’s” – old\n", '"it\'s" - old', '"it\'s" - new', "“it’s” – new\n"],
  [
    "decomposed letters",
    "cafe\u0301 \u1112\u1161\u11ab 1\n",
    "café 한 1",
    "café 한 2",
    "cafe\u0301 \u1112\u1161\u11ab 2\n",
  ],
  ["invisible characters", "\ufeffa\u200bb\u00adc = 1\n", "abc = 1", "abc = 2", "\ufeffa\u200bb\u00adc = 2\n"],
  ["a Cyrillic letter", "p\u0430th = 1\n", "path = 1", "path = 2", "p\u0430th = 2\n"],
  ["trailing spaces and CRLF", "a  \r\nb\t\r\nc\r\n", "a\nb\nc", "a\nx\nb\nc", "a  \r\nx\r\nb\t\r\nc\r\n"],
  ["an addition before trailing spaces", "a  \nb\n", "a\nb", "a;\nb", "a;  \nb\n"],
  ["a removed line", "a\nb\u00a0c\nd\n", "a\nb c\nd", "a\nd", "a\nd\n"],
  ["an emoji that changes", "a\u00a0😀\n", "a 😀", "a 😁", "a\u00a0😁\n"],
])("an edit is understood, and changes nothing else: %s", (_name, before, oldText, newText, after) => {
  const path = textFile(before);
  editFile(path, oldText, newText);
  expect(readFileSync(path, "utf8")).toBe(after);
});

test.each([
  [
    "tabs",
    "all:\n\tcc a\n",
    "all:\n    cc a",
    "all:\n    cc b\n    ls",
    /line 2 .* a tab where .* 4 spaces.*"\\tcc a"/s,
  ],
  ["spaces", "if a:\n  b\n", "\tb", "\tc", /line 2 .* 2 spaces where .* a tab/],
  [
    "a rewritten no-break space",
    "x\na\u00a0b\n",
    "a b",
    "c d",
    /line 2 .* U\+00A0 \(no-break space\) where .* a space.*"a\\u00a0b"/s,
  ],
  ["the same text twice", "a\u00a0b\n", "a b", "a b", /U\+00A0/],
  ["two near matches", "a\u00a0b\na\u2009b\n", "a b", "a c", /line 1 .* U\+00A0/],
  ["half a letter", "a\u00a0café\n", "a cafe", "b cafe", /U\+00A0/],
  ["an unlisted look-alike", "one\n\u13aapple pie\n", "Apple pie", "x", /line 2 .* U\+13AA.* "A"/],
  ["a wrong word", "a\nlet total = 1;\nreturn sum;\n", "let total = 1;\nreturn total;", "x", /line 3 .*"return sum;"/s],
  ["a time that isn't there", "at 11:30\n", "10:30", "10:45", /matches 0 places/],
  ["a numbered line that only ends another", "1→2\nmax 40\n", "2→4", "2→5", /matches 0 places.*copy/s],
  ["a numbered look-alike in mid-line", "so a\u00a0b\n", "1→a b", "1→a c", /matches 0 places/],
  ["a row that may be a numbered line", "a\nb\n", "1\ta\n2\tb", "a\n3\tc\nb", /without line numbers/],
  ["numbers in the new text only", "a\nb\n", "b", "2→c", /line numbers/],
  ["one copied number", "a\nb\n", "b", "2→b\nc\nd", /line numbers/],
])("an edit that isn't made names the cause: %s", (_name, before, oldText, newText, cause) => {
  const path = textFile(before);
  expect(() => editFile(path, oldText, newText)).toThrow(cause);
  expect(readFileSync(path, "utf8")).toBe(before);
});

test("an edit that misses quotes no hidden value", () => {
  const mask = (bytes) => Buffer.from(bytes.toString().replace("hunter2", "[masked]"));
  const miss = () => editFile(fileWith("the password = hunter2\n"), "the password = hunx", "x", mask);
  expect(miss).toThrow(/"the password = \[masked]"/);
  expect(miss).not.toThrow(/hunt/);
});

test("a write that copies line numbers is refused, also for a new file", () => {
  const path = fileWith("a\nb\n");
  for (const target of [path, `${path}2`]) expect(() => writeFile(target, "1→a\n2→c\nd\n")).toThrow(/line numbers/);
  for (const text of ["404→missing\n200→fine\n", "plain\n", "3→4\n", "plain\n"]) writeFile(path, text);
  writeFile(path, "Steps:\n1→2 is a move\n1\ttab\n2|bar\n");
  expect(readdirSync(dirname(path))).toEqual(["file"]);
});
