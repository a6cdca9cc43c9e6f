/** A post as the HTML part of a mail. Mail programs drop style sheets, so each element has its own style. */
import { Marked, type Tokens } from "marked";
import { isWebLink, tokensOf } from "../markdown.ts";

const FONT = "font-family:ui-monospace,Menlo,Consolas,monospace";
const CELL = "border:1px solid #bbb;padding:4px 8px";

const escaped = (text: string) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const linkTo = (href: string, label: string) =>
  isWebLink(href) ? `<a href="${escaped(href)}">${label || escaped(href)}</a>` : `${label} (${escaped(href)})`;

const writer = new Marked({
  renderer: {
    text(token) {
      if ("tokens" in token && token.tokens) return this.parser.parseInline(token.tokens);
      return escaped(token.type === "escape" ? token.text : token.raw);
    },
    link({ href, tokens }) {
      return linkTo(href, this.parser.parseInline(tokens));
    },
    // A mail program would fetch the image, and its address can carry what the model has read.
    image: ({ href, text }) => linkTo(href, escaped(text)),
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    code: ({ text }) =>
      `<pre style="${FONT};white-space:pre-wrap;border:1px solid #ddd;padding:8px">\n${escaped(text)}</pre>\n`,
    codespan: ({ text }) => `<code style="${FONT};white-space:pre-wrap">${escaped(text)}</code>`,
    table({ header, rows }) {
      const cellOf = ({ header, align, tokens }: Tokens.TableCell) => {
        const tag = header ? "th" : "td";
        return `<${tag} style="${CELL};text-align:${align ?? "left"}">${this.parser.parseInline(tokens)}</${tag}>`;
      };
      const lines = [header, ...rows].map((row) => `<tr>${row.map(cellOf).join("")}</tr>\n`);
      return `<table style="border-collapse:collapse">\n${lines.join("")}</table>\n`;
    },
  },
});

export function htmlOf(post: string): string | undefined {
  const tokens = tokensOf(post);
  return tokens && writer.parser(tokens);
}
