/** Reads a post's Markdown, for the channels that have a markup of their own. */
import { Marked, type MarkedToken, type Token, type Tokens } from "marked";

/** A run of text in one style. */
export interface Span {
  text: string;
  bold?: true;
  italic?: true;
  strike?: true;
  code?: true;
  url?: string;
}

/** Chats can't nest blocks, so a list is a row of items, each with its depth. */
export type Block =
  | { kind: "text" | "quote"; spans: Span[] }
  | { kind: "item"; spans: Span[]; depth: number; number: number | undefined }
  | { kind: "code"; text: string }
  | { kind: "table"; rows: Span[][][]; align: Tokens.Table["align"] }
  | { kind: "rule" };

const RULE = "──────────";
const WIDE =
  /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Emoji_Presentation}\u3000-\u303f\uff01-\uff60]/gu;
const WORD_END = /[a-z\d]$/i;
const WORD_START = /^[a-z\d]/i;

const asText = () => undefined;
/** HTML and link definitions stay text: a reader would otherwise lose `Vec<T>` or `[1]: failed`. */
const parser = new Marked({ gfm: true, breaks: true, tokenizer: { html: asText, tag: asText, def: asText } });

export const isWebLink = (href: string) => /^(https?:\/\/|mailto:)\S+$/i.test(href) && URL.canParse(href);

/** Undefined for a post that is nested too deeply to read. */
export function tokensOf(post: string): Token[] | undefined {
  try {
    const tokens = parser.lexer(post);
    void parser.walkTokens(tokens, (token) => {
      if ("tokens" in token) keepLiteralMarks(token.tokens ?? []);
      if (token.type !== "table") return;
      for (const cell of [token.header, ...token.rows].flat()) keepLiteralMarks(cell.tokens);
    });
    return tokens;
  } catch {
    return undefined;
  }
}

/** Models write `*.o dist/*`, `2*3*4` and `__init__.py` outside code too. Those marks are not emphasis. */
function keepLiteralMarks(tokens: Token[]): void {
  tokens.forEach(({ type, raw }, index) => {
    if (type !== "em" && type !== "strong" && type !== "del") return;
    const isInWord = WORD_END.test(tokens[index - 1]?.raw ?? "") && WORD_START.test(tokens[index + 1]?.raw ?? "");
    const isLiteral = /^__\w+__$|^~[^~]|^\*[./]|[/.]\*$(?<!\w\.\*)|^\*\*\/|\/\*\*$/.test(raw);
    if (isLiteral || (isInWord && type === "em")) tokens[index] = { type: "text", raw, text: raw };
  });
}

/** The text of all its code, in blocks and within lines. */
export function codeOf(post: string): string {
  const found: string[] = [];
  void parser.walkTokens(tokensOf(post) ?? [], ({ type, raw }) => {
    if (type === "code" || type === "codespan") found.push(raw);
  });
  return found.join("\n");
}

export function blocksOf(post: string): Block[] {
  const tokens = tokensOf(post);
  return tokens ? flatten(tokens, 0) : [{ kind: "text", spans: [{ text: post }] }];
}

function flatten(tokens: Token[], depth: number): Block[] {
  return (tokens as MarkedToken[]).flatMap((token): Block[] => {
    switch (token.type) {
      case "space":
        return [];
      case "hr":
        return [{ kind: "rule" }];
      case "code":
        return [{ kind: "code", text: token.text }];
      case "heading":
        return [{ kind: "text", spans: spansOf(token.tokens, { bold: true }) }];
      case "blockquote":
        return flatten(token.tokens, depth).map((block) =>
          block.kind === "text" ? { ...block, kind: "quote" } : block,
        );
      case "list":
        return token.items.flatMap((item, index) =>
          itemOf(item, depth, token.ordered ? Number(token.start) + index : undefined),
        );
      case "table": {
        const rows = [token.header, ...token.rows].map((row) => row.map((cell) => spansOf(cell.tokens)));
        return [{ kind: "table", rows, align: token.align }];
      }
      default:
        return [{ kind: "text", spans: spansOf([token]) }];
    }
  });
}

function itemOf({ tokens }: Tokens.ListItem, depth: number, number: number | undefined): Block[] {
  const box = tokens.filter(({ type }) => type === "checkbox");
  const blocks = flatten(tokens.slice(box.length), depth + 1);
  const [first] = blocks;
  const spans = [...spansOf(box), ...(first?.kind === "text" ? first.spans : [])];
  return [{ kind: "item", spans, depth, number }, ...blocks.slice(first?.kind === "text" ? 1 : 0)];
}

function spansOf(tokens: Token[], style: Omit<Span, "text"> = {}): Span[] {
  const spans = (tokens as MarkedToken[]).flatMap((token): Span[] => {
    switch (token.type) {
      case "strong":
        return spansOf(token.tokens, { ...style, bold: true });
      case "em":
        return spansOf(token.tokens, { ...style, italic: true });
      case "del":
        return spansOf(token.tokens, { ...style, strike: true });
      case "codespan":
        return [{ ...style, code: true, text: token.text }];
      // A service would fetch an image to show it, and its address can carry what the model has read.
      case "image":
      case "link": {
        if (!isWebLink(token.href)) return [...spansOf(token.tokens, style), { ...style, text: ` (${token.href})` }];
        const link = { ...style, url: token.href };
        return token.text ? spansOf(token.tokens, link) : [{ ...link, text: token.href }];
      }
      case "paragraph":
      case "text":
        return token.tokens ? spansOf(token.tokens, style) : [{ ...style, text: token.raw }];
      case "escape":
        return [{ ...style, text: token.text }];
      case "checkbox":
        return [{ text: token.checked ? "☑ " : "☐ " }];
      default:
        return [{ ...style, text: token.type === "br" ? "\n" : token.raw }];
    }
  });
  return spans.filter(({ text }) => text);
}

/** A link's address follows its label, unless the label shows it. */
const plainOf = (spans: Span[]) =>
  spans
    .map(({ text, url }, index) =>
      url && !url.endsWith(text) && spans[index + 1]?.url !== url ? `${text} (${url})` : text,
    )
    .join("");

export const bulletOf = ({ depth, number }: { depth: number; number: number | undefined }) =>
  `${"    ".repeat(depth)}${number === undefined ? "•" : `${number}.`} `;

/** A table for a fixed-width font. */
function columnsOf({ rows, align }: Extract<Block, { kind: "table" }>): string {
  const widthOf = (text: string) => [...text.replace(WIDE, "xx")].length;
  const cells = rows.map((row) => row.map(plainOf));
  const widths = align.map((_, column) => Math.max(...cells.map((row) => widthOf(row[column] ?? ""))));
  function pad(text: string, column: number) {
    const gap = " ".repeat((widths[column] ?? 0) - widthOf(text));
    return align[column] === "right" ? gap + text : text + gap;
  }
  const [header = [], ...body] = cells;
  const lines = [header, widths.map((width) => "-".repeat(width)), ...body];
  return lines.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

/** What goes between two blocks that are written as lines of text. */
export const gapBetween = (before: Block | undefined, block: Block) =>
  !before ? "" : before.kind === "item" || block.kind === "item" ? "\n" : "\n\n";

/** The post with no markup at all. */
export function plainTextOf(blocks: Block[]): string {
  return blocks.map((block, index) => gapBetween(blocks[index - 1], block) + plainBlock(block)).join("");
}

export function plainBlock(block: Block): string {
  switch (block.kind) {
    case "text":
      return plainOf(block.spans);
    case "quote":
      return plainOf(block.spans).replace(/^/gm, "> ");
    case "item":
      return bulletOf(block) + plainOf(block.spans);
    case "code":
      return block.text;
    case "table":
      return columnsOf(block);
    case "rule":
      return RULE;
  }
}
