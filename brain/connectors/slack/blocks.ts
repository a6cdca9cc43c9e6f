/** A post as Slack's rich text. Slack reads no markup and no mention in it, so code shows as it was written. */
import type { KnownBlock, RichTextBlock, RichTextElement, RichTextSection } from "@slack/web-api";
import { type Block, blocksOf, plainBlock, plainTextOf, type Span } from "../markdown.ts";

const MAX_ROWS = 100;
const MAX_COLUMNS = 20;
const MAX_INDENT = 8;

type Element = RichTextBlock["elements"][number];
type Table = Extract<Block, { kind: "table" }>;

/** Unescaped, <!channel> would notify everyone. */
export const plainMessage = (text: string) => ({
  text: text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
  mrkdwn: false,
});

/** Formats a post as blocks. The plain `text` beside them is for notifications and screen readers. */
export function richMessage(post: string) {
  const all = blocksOf(post);
  // Slack takes one table in a message. Any other is set in columns.
  const at = all.findIndex(
    (block) => block.kind === "table" && block.rows.length <= MAX_ROWS && block.align.length <= MAX_COLUMNS,
  );
  const table = all[at];
  const blocks =
    table?.kind === "table"
      ? [...richText(all.slice(0, at)), tableOf(table), ...richText(all.slice(at + 1))]
      : richText(all);
  return { ...plainMessage(plainTextOf(all) || post), blocks };
}

/** Slack refuses an empty text. */
function inline(spans: Span[]): RichTextElement[] {
  if (spans.length === 0) return [{ type: "text", text: " " }];
  return spans.map(({ text, url, ...marks }) => {
    const style = Object.keys(marks).length > 0 ? { style: marks } : {};
    return url ? { type: "link", url, text, ...style } : { type: "text", text, ...style };
  });
}

const sectionOf = (spans: Span[]): RichTextSection => ({ type: "rich_text_section", elements: inline(spans) });

function richText(blocks: Block[]): RichTextBlock[] {
  const elements: Element[] = [];
  for (const block of blocks) {
    const last = elements.at(-1);
    if (block.kind === "item") addItem(elements, block);
    else if (block.kind === "quote") elements.push({ type: "rich_text_quote", elements: inline(block.spans) });
    else if (block.kind === "code" || block.kind === "table")
      elements.push({ type: "rich_text_preformatted", elements: [{ type: "text", text: plainBlock(block) || " " }] });
    else {
      const spans = block.kind === "text" ? block.spans : [{ text: plainBlock(block) }];
      if (last?.type === "rich_text_section") last.elements.push(...inline([{ text: "\n\n" }, ...spans]));
      else elements.push(sectionOf(spans));
    }
  }
  return elements.length > 0 ? [{ type: "rich_text", elements }] : [];
}

function addItem(
  elements: (Element & { offset?: number })[],
  { spans, depth, number }: Extract<Block, { kind: "item" }>,
) {
  const style = number === undefined ? "bullet" : "ordered";
  const indent = Math.min(depth, MAX_INDENT);
  const last = elements.at(-1);
  if (last?.type === "rich_text_list" && last.style === style && last.indent === indent)
    return void last.elements.push(sectionOf(spans));
  const offset = number && number > 1 ? { offset: number - 1 } : {};
  elements.push({ type: "rich_text_list", style, indent, ...offset, elements: [sectionOf(spans)] });
}

function tableOf({ rows, align }: Table): KnownBlock {
  const cellOf = (spans: Span[], isHeader: boolean): RichTextBlock => ({
    type: "rich_text",
    elements: [sectionOf(isHeader ? spans.map((span) => ({ ...span, bold: true })) : spans)],
  });
  return {
    type: "table",
    column_settings: align.map((side) => ({ align: side ?? "left", is_wrapped: true })),
    rows: rows.map((row, index) => row.map((spans) => cellOf(spans, index === 0))),
  };
}
