/** Reads files of any size line by line, and gathers one page of lines into hunks. */
import { createReadStream } from "node:fs";
import { create } from "@bufbuild/protobuf";
import { type Review_Hunk, Review_HunkSchema } from "../../../common/gen/farhand/v1/review_pb.ts";
import { spellBytes } from "./spelling.ts";

const MAX_LINE_BYTES = 200_000;
const MAX_PAGE_LINES = 2000;
const MAX_PAGE_BYTES = 2 ** 20;

/** `text` has one character for each byte. `bytes` is the whole line's length, of which `text` may be only the start. */
export interface Line {
  text: string;
  bytes: number;
}

export async function forEachLine(
  file: string | Buffer,
  range: { start?: number; end?: number },
  visit: (line: Line) => void,
): Promise<void> {
  let line = { text: "", bytes: 0 };
  for await (const chunk of createReadStream(file, { encoding: "latin1", ...range }) as AsyncIterable<string>) {
    for (const [index, piece] of chunk.split("\n").entries()) {
      if (index > 0) {
        visit(line);
        line = { text: "", bytes: 0 };
      }
      line.text += piece.slice(0, MAX_LINE_BYTES - line.text.length);
      line.bytes += piece.length;
    }
  }
  if (line.bytes > 0) visit(line);
}

/** How many hunk lines this line takes. A truncated line takes two, because a remark follows it. */
export const linesFor = ({ text, bytes }: Line) => (text.length < bytes ? 2 : 1);

/** Receives all of a file's hunks and lines, and keeps one page of them. */
export class Page {
  readonly hunks: Review_Hunk[] = [];
  #skip: number;
  #room = { lines: MAX_PAGE_LINES, bytes: MAX_PAGE_BYTES };
  #next = { oldStart: 0, newStart: 0, heading: "" };
  #hunk: Review_Hunk | undefined;

  constructor(skip: number) {
    this.#skip = skip;
  }

  beginHunk(oldStart: number, newStart: number, heading = ""): void {
    this.#next = { oldStart, newStart, heading: spellBytes(heading) };
    this.#hunk = undefined;
  }

  /** `sign` is " ", "+", "-" or "\". */
  add(sign: string, { text, bytes }: Line): void {
    if (this.#skip > 0) this.#skip--;
    else if (this.#room.lines > 0 && this.#room.bytes > 0) {
      this.#hunk ??= create(Review_HunkSchema, this.#next);
      if (this.#hunk.lines.push(sign + spellBytes(text)) === 1) this.hunks.push(this.#hunk);
      this.#room.lines--;
      this.#room.bytes -= text.length;
    }
    if (sign === " " || sign === "-") this.#next.oldStart++;
    if (sign === " " || sign === "+") this.#next.newStart++;
    if (text.length >= bytes) return;
    const remark = ` This line has ${bytes - text.length} more bytes, which aren't shown`;
    this.add("\\", { text: remark, bytes: remark.length });
  }
}
