/** A post as Telegram takes it: plain text, and a list of the ranges that are formatted. So no text can act as markup. */
import { type Block, blocksOf, bulletOf, gapBetween, plainBlock, type Span } from "../markdown.ts";

/** Telegram drops entities beyond this number, and a dropped link loses its address. */
const MAX_ENTITIES = 100;

interface Entity {
  type: "bold" | "italic" | "strikethrough" | "code" | "pre" | "blockquote" | "text_link";
  /** In UTF-16 units, as JavaScript counts too. */
  offset: number;
  length: number;
  url?: string;
}

export interface Formatted {
  text: string;
  entities: Entity[];
}

export const unformatted = (text: string): Formatted => ({ text, entities: [] });

export function formatted(post: string): Formatted {
  const result = unformatted("");

  function write(text: string, marks: Pick<Entity, "type" | "url">[] = []): void {
    for (const mark of text ? marks : [])
      result.entities.push({ ...mark, offset: result.text.length, length: text.length });
    result.text += text;
  }

  function writeBlock(block: Block): void {
    if (!("spans" in block)) {
      write(plainBlock(block), block.kind === "rule" ? [] : [{ type: "pre" }]);
      return;
    }
    if (block.kind === "item") write(bulletOf(block));
    const [offset, length] = [result.text.length, block.spans.reduce((sum, { text }) => sum + text.length, 0)];
    if (block.kind === "quote" && length > 0) result.entities.push({ type: "blockquote", offset, length });
    for (const span of block.spans) write(span.text, marksOf(span));
  }

  const blocks = blocksOf(post);
  for (const [index, block] of blocks.entries()) {
    write(gapBetween(blocks[index - 1], block));
    writeBlock(block);
  }
  return result.text.trim() && result.entities.length <= MAX_ENTITIES ? result : unformatted(post);
}

/** Telegram combines code with no other mark. */
function marksOf({ bold, italic, strike, code, url }: Span): Pick<Entity, "type" | "url">[] {
  if (code && !url) return [{ type: "code" }];
  const types = [bold && "bold", italic && "italic", strike && "strikethrough"] as const;
  return [...types.flatMap((type) => (type ? { type } : [])), ...(url ? [{ type: "text_link", url } as const] : [])];
}
