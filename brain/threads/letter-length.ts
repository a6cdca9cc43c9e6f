/** A long letter goes in pieces. GitHub refuses a comment of more than 65,536 characters. */
import { codeIn } from "../../common/literal.ts";

const PIECES = /[\s\S]{1,60000}(?=\n|$)|[\s\S]{1,60000}/gu;
const MAX_FENCE_LENGTH = 100;
const MAX_HEADER_LENGTH = 2000;
const TABLE = /^(\|.*\n\|[ |:-]+)(?:\n\|.*)+/gm;

/** Code that spans two pieces is closed and opened again, and a table gets its header again. */
export function letterPieces(text: string): string[] {
  const pieces = [...text.matchAll(PIECES)];
  if (pieces.length < 2) return pieces.map(([piece]) => piece);
  const spans = [
    ...codeIn(text).flatMap(({ code, start, end }) => {
      const [opening = "", fence = ""] = /^(`{3,})[^`\n]*(?=\n)/.exec(code) ?? [];
      return fence && opening.length <= MAX_FENCE_LENGTH ? { start, end, opening, closing: `\n${fence}` } : [];
    }),
    ...[...text.matchAll(TABLE)].flatMap(({ 0: table, 1: opening = "", index }) =>
      opening.length <= MAX_HEADER_LENGTH
        ? { start: index + opening.length, end: index + table.length, opening, closing: "" }
        : [],
    ),
  ];
  const spanAt = (at: number) => spans.find(({ start, end }) => start < at && at < end);
  return pieces.map(({ 0: piece, index }) => {
    const opening = spanAt(index)?.opening;
    const before = opening ? `${opening}${piece.startsWith("\n") ? "" : "\n"}` : "";
    return before + piece + (spanAt(index + piece.length)?.closing ?? "");
  });
}
