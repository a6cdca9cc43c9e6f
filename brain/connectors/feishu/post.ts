/** Converts a post to Feishu's markup. Its `md` element is never used, because <at> tags in it would notify people. */
import { type Block, blocksOf, bulletOf, gapBetween, plainBlock, type Span } from "../markdown.ts";
import { asFeishuText } from "../markup.ts";

/** Feishu limits a request with rich text to 30 KB. */
const MAX_RICH_BYTES = 28_000;

export interface Outgoing {
  msg_type: "text" | "post" | "file";
  content: string;
}

type Element = { tag: "text" | "a" | "code_block" | "hr"; text?: string; href?: string; style?: string[] };

export const plainMessage = (post: string): Outgoing => ({
  msg_type: "text",
  content: JSON.stringify({ text: asFeishuText(post) }),
});

/** Rich text if the post has any formatting, and fits. */
export function messageOf(post: string): Outgoing {
  const blocks = blocksOf(post);
  const isPlain = (block: Block) =>
    block.kind === "text" && block.spans.every((span) => Object.keys(span).length === 1);
  if (blocks.every(isPlain)) return plainMessage(blocks.map(plainBlock).join("\n\n") || post);
  const lines = blocks.flatMap((block, index) => {
    const before = blocks[index - 1];
    const isSpaced = before && "spans" in before && "spans" in block && gapBetween(before, block) === "\n\n";
    return isSpaced ? [[{ tag: "text", text: "" }], lineOf(block)] : [lineOf(block)];
  });
  const content = JSON.stringify({ zh_cn: { content: lines } });
  return Buffer.byteLength(JSON.stringify(content)) > MAX_RICH_BYTES
    ? plainMessage(post)
    : { msg_type: "post", content };
}

/** Rich text has no lists, quotes or tables. */
function lineOf(block: Block): Element[] {
  switch (block.kind) {
    case "text":
      return block.spans.map(elementOf);
    case "quote":
      return [{ text: "▎" }, ...block.spans].map(elementOf);
    case "item":
      return [{ text: bulletOf(block) }, ...block.spans].map(elementOf);
    case "rule":
      return [{ tag: "hr" }];
    default:
      return [{ tag: "code_block", text: plainBlock(block) }];
  }
}

/** Rich text has no style for inline code, so that keeps its backticks. */
function elementOf({ text: words, url, bold, italic, strike, code }: Span): Element {
  const text = (code ? `\`${words}\`` : words).replace(/<(?=\s*at\b)/gi, "<\u200b");
  const marks = [bold && "bold", italic && "italic", strike && "lineThrough"].filter((mark) => mark !== undefined);
  const style = marks.length > 0 ? { style: marks } : {};
  return url ? { tag: "a", text, href: url, ...style } : { tag: "text", text, ...style };
}
