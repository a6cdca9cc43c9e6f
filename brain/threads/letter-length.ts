/** A long letter goes in pieces. GitHub refuses a comment of more than 65,536 characters. */
import { codeIn } from "../../common/literal.ts";

const MAX_PIECE_LENGTH = 60_000;
/** How long a character can become when a post is escaped for GitHub. */
const ESCAPED_LENGTHS: Record<string, number> = { "<": 4, "@": 2 };
const MAX_FENCE_LENGTH = 100;
const MAX_HEADER_LENGTH = 2000;
const TABLE = /^(\|.*\n\|[ |:-]+)(?:\n\|.*)+/gm;

/** Splits a long post. A code block that spans two pieces is closed and reopened, and a table repeats its header. */
export function letterPieces(text: string): string[] {
  const pieces = [...piecesOf(text)];
  if (pieces.length < 2) return pieces.map(({ piece }) => piece);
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
  return pieces.map(({ piece, index }) => {
    const opening = spanAt(index)?.opening;
    const before = opening ? `${opening}${piece.startsWith("\n") ? "" : "\n"}` : "";
    return before + piece + (spanAt(index + piece.length)?.closing ?? "");
  });
}

function* piecesOf(text: string) {
  for (let index = 0; index < text.length; ) {
    const piece = firstPiece(text.slice(index));
    yield { piece, index };
    index += piece.length;
  }
}

/** The piece ends at a line break, unless that would leave it less than half full. */
function firstPiece(text: string): string {
  let [end, escapedLength] = [0, 0];
  for (const character of text) {
    escapedLength += ESCAPED_LENGTHS[character] ?? character.length;
    if (escapedLength > MAX_PIECE_LENGTH) {
      const lineEnd = text.lastIndexOf("\n", end);
      return text.slice(0, lineEnd > end / 2 ? lineEnd : end);
    }
    end += character.length;
  }
  return text;
}
