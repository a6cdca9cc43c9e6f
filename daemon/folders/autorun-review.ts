/** The part of a review that calls out autorun files, and shows those that the diff leaves out. */
import { isUtf8 } from "node:buffer";
import { readFileSync, readlinkSync } from "node:fs";
import { fileAt } from "./copy.ts";
import { asText, type Name, pathOf } from "./file-names.ts";
import { spellPath } from "./review/spelling.ts";

const MAX_SHOWN_FILE_BYTES = 64 * 1024;
const MAX_SHOWN_BYTES = 1024 * 1024;
const MAX_IN_NOTICE = 6;
const TITLE = "Your tools run or obey these by themselves, outside the sandbox, so read them first:";

/** Escapes control characters, so that they can't hide a line or fake a new one. */
const printable = (text: string) =>
  text.replace(/[^\P{Cc}\t]|\p{Cf}/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);

export class AutorunReview {
  readonly #rows = new Map<Name, { remark: string; lines: string[] }>();
  #room = MAX_SHOWN_BYTES;

  /** The first few file names, for the notice that the owner gets. */
  get names(): string[] {
    return [...this.#rows.keys()].slice(0, MAX_IN_NOTICE).map((name) => printable(asText(name)));
  }

  get rows() {
    return [...this.#rows].map(([name, row]) => ({ path: spellPath(name), ...row }));
  }

  /** Lists a file without its content. */
  add(name: Name, remark = ""): void {
    this.#rows.set(name, { remark, lines: [] });
  }

  /**
   * Lists a file with the content of `inFolder` in `folder`. If the content can't be shown, this returns false and ends
   * the row with `otherwise`.
   */
  show(name: Name, [folder, inFolder]: [string, Name], remark: string, otherwise: string): boolean {
    const text = this.#textOf(folder, inFolder);
    this.add(name, text === undefined ? `${remark}, and can't be shown here${otherwise}` : remark);
    for (const line of text?.replace(/\n$/, "").split(/\r?\n/) ?? []) this.#rows.get(name)?.lines.push(printable(line));
    return text !== undefined;
  }

  /** Empty if there are no autorun files. Every line after the first is indented. */
  text(): string {
    const rows = [...this.#rows].flatMap(([name, { remark, lines }]) => [
      printable(asText(name)) + (remark && ` (${remark})`),
      ...lines.map((line) => `  | ${line}`),
    ]);
    return rows.length > 0 ? `${[TITLE, ...rows].join("\n  ")}\n\n` : "";
  }

  #textOf(folder: string, name: Name): string | undefined {
    try {
      const stats = fileAt(folder, name);
      if (!stats || stats.size > Math.min(this.#room, MAX_SHOWN_FILE_BYTES)) return undefined;
      if (stats.isSymbolicLink()) return `a link to ${readlinkSync(pathOf(folder, name))}`;
      const bytes = readFileSync(pathOf(folder, name));
      // Shells skip zero bytes, so a script could include one just to look like a binary file.
      if (!isUtf8(bytes) && bytes.includes(0) && !bytes.subarray(0, 2).equals(Buffer.from("#!"))) return undefined;
      this.#room -= bytes.length;
      return bytes.toString();
    } catch {
      // The task has made it unreadable.
      return undefined;
    }
  }
}
