/** Finds the values in the content of one hidden file, whether it is text, binary or a large data set. */
import { basename, dirname, join } from "node:path";
import { type Credential, everyCredentialIn, privateLinesIn, type ShortPassword } from "../policy/credential-values.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import { decoded, textOf } from "../policy/small-file.ts";
import { rowsOf } from "./row-prints.ts";
import { spellingsOfShort } from "./short-passwords.ts";
import { RAW, SAMPLE, SAMPLE_EVERY_BYTES } from "./value-search.ts";

/**
 * Up to these sizes, all of a file's content is searched for values. From a larger file only its credentials, its two
 * ends, samples and row fingerprints are taken.
 */
export const MAX_TEXT_BYTES = 8 * 2 ** 20;
const MAX_BINARY_BYTES = 2 ** 20;
/** A larger file isn't read. */
export const MAX_FILE_BYTES = 64 * 2 ** 20;
/** This limit applies once to all of a job's hidden files, and once to each history. */
export const MAX_VALUES_BYTES = 16 * 2 ** 20;
/**
 * Rows are fingerprinted only from this size. A smaller file in a hidden folder may be source code, whose lines other
 * files have too.
 */
const MIN_DATA_BYTES = 256 * 1024;
const END_BYTES = 2 * SAMPLE_EVERY_BYTES;
const SAMPLE_BYTES = 96;
const MAX_CREDENTIAL_LINES = 20_000;
/** Values in these files are public, even if a hidden file beside them holds them too. */
const EXAMPLES = [".env.example", ".env.sample", ".env.template"];
/** A quick test for the parts of a large file that may have a credential. */
const NEAR_CREDENTIAL =
  /(secret|passw|token|pwd|auth|key|credential)\w{0,20}["']? ?[:=>]|:\/\/[^\s/@"]{1,300}@|gh[pousr]_|glpat-|xox[a-z]-|_live_|AKIA|AIza/gi;
/** SQL schema text is not private. A database holds it, but so does the project's code. */
const SCHEMA = /CREATE (UNIQUE )?(TABLE|INDEX|VIEW|TRIGGER)|^SQLite format|\b(INTEGER|TEXT|NOT NULL|PRIMARY KEY)\b/;

export const inMiB = (bytes: number) => `${bytes / 2 ** 20} MiB`;
export const isBinary = (content: Buffer) => decoded(content).includes("\0");

/** Matches the files that are hidden only for the credentials in them, as opposed to those that are always hidden. */
const isSettingsName = hiddenTest([]);

export function valuesInContent(path: string, content: Buffer, isSampled = false): string[] {
  const [name, binary] = [basename(path), isBinary(content)];
  const whole = (part: Buffer) => (binary ? inBinary(name, part) : inText(name, decoded(part)));
  const fits = !isSampled && content.length <= (binary ? MAX_BINARY_BYTES : MAX_TEXT_BYTES);
  const ends = isSampled ? [] : [content.subarray(0, END_BYTES), content.subarray(-END_BYTES)];
  const found = fits ? whole(content) : [...ends.flatMap(whole), ...credentialsInLarge(content), ...samplesOf(content)];
  const rows = !fits && !binary && content.length >= MIN_DATA_BYTES ? [rowsOf(content)] : [];
  if (found.length === 0) return rows;
  const examples = EXAMPLES.map((example) => textOf(join(dirname(path), example))).join("\n");
  return spelledOut(
    found.filter((each) => !examples.includes(typeof each === "string" ? each : each.whole)),
    spellingsOfShort,
  ).concat(rows);
}

function inText(name: string, text: string): Credential[] {
  // A value in a file of variables may run over several lines, as a private key does.
  const isSettings = isSettingsName(name, false, () => true) && !name.endsWith(".env");
  return [...everyCredentialIn(name, text), ...(isSettings ? [] : privateLinesIn(name, text))];
}

/**
 * The values of a binary file: its text as `strings` prints it, and its raw bytes in pieces. No piece has a line break
 * or a zero byte, because output is masked line by line and zero bytes are ignored.
 */
function inBinary(name: string, content: Buffer): Credential[] {
  const bytes = content.toString("latin1");
  const runs = bytes.match(/[\t -~]{8,}/g) ?? [];
  const isPrivate = (run: string) => run.trim().length >= (/\d/.test(run) ? 8 : 16) && !SCHEMA.test(run);
  const pieces = bytes.replaceAll("\0", "").match(/[^\r\n]{8,32}(?=[^\r\n]{8}|[\r\n]|$)/g) ?? [];
  const isRaw = (piece: string) => /[^\t -~]/.test(piece) && new Set(piece).size > 4;
  return [
    ...everyCredentialIn(name, runs.join("\n")),
    ...runs.filter(isPrivate).flatMap((run) => run.trim().match(/.{8,1024}(?=.{8}|$)/g) ?? []),
    ...pieces.filter(isRaw).map((piece) => RAW + piece),
  ];
}

function credentialsInLarge(content: Buffer): Credential[] {
  const [text, lines] = [content.toString("latin1"), new Set<string>()];
  for (const { index } of text.matchAll(NEAR_CREDENTIAL)) {
    const before = text.slice(Math.max(0, index - 60), index).replace(/^.*[^ -~]/s, "");
    const after = /^[\t -~]*/.exec(text.slice(index, index + 4096))?.[0] ?? "";
    // In minified JSON, the line goes on with other members.
    if (lines.add(before + after.replace(/,\s*".*/, "")).size >= MAX_CREDENTIAL_LINES) break;
  }
  return everyCredentialIn("", [...lines].join("\n"));
}

/**
 * Takes two samples from each stretch of the file: raw bytes, and printable text in case a program prints only that.
 */
function samplesOf(content: Buffer): string[] {
  const samples: string[] = [];
  for (let at = Math.min(SAMPLE_EVERY_BYTES, content.length) >> 2; at < content.length; at += SAMPLE_EVERY_BYTES) {
    const stretch = content.toString("latin1", at, at + SAMPLE_EVERY_BYTES);
    const text = /[ -~]{48,64}/.exec(stretch)?.[0] ?? "";
    const bytes = stretch.replaceAll("\0", "").slice(0, SAMPLE_BYTES);
    for (const each of [bytes, text])
      if (new Set(each).size > 10 && !SCHEMA.test(each)) samples.push(Buffer.from(SAMPLE + each).toString());
  }
  return samples;
}

/**
 * Expands each short password into its spellings, of which it has hundreds. Stops once there are too many for the
 * caller to accept.
 */
export function spelledOut(found: Credential[], spell: (password: ShortPassword) => string[]): string[] {
  const values = new Set<string>();
  let bytes = 0;
  for (const each of found) {
    if (bytes > MAX_VALUES_BYTES) break;
    for (const value of typeof each === "string" ? [each] : [each.whole, ...spell(each)]) {
      if (!values.has(value)) bytes += value.length;
      values.add(value);
    }
  }
  return [...values];
}
