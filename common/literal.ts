/**
 * Notices are Markdown. These functions put someone else's text into a notice so that every channel shows it literally.
 */
import { exactLine } from "./visible.ts";

/** What Markdown, Slack or Feishu would read as formatting, a tag, a mention or an emoji, or would show with other spacing. */
const MARKUP = /[*~`[\]<>&@\\|$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|:[\w+-]+:| {2}|^([\s#+=-]|\d+[.)] )|\s$/u;
/** Matches a fenced code block or an inline code span. An unclosed fence runs to the end of the text. */
const CODE = /^(`{3,})[^`\n]*\n[\s\S]*?(?:^\1`*$|(?![\s\S]))|(?<![`\\])(`+)(?!`).+?(?<!`)\2(?!`)/gm;

const isPlain = (line: string) => !MARKUP.test(line) && exactLine(line) === line;

/** A run of backticks that is longer than any in the text. */
const fenceFor = (text: string, least: number) =>
  "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));

/** Line breaks and invisible characters are spelled out. */
function codeSpan(text: string): string {
  const line = exactLine(text) || " ";
  const fence = fenceFor(line, 1);
  // Markdown drops one space from each end.
  const padding = /^[` ]|[` ]$/.test(line) && line.trim() ? " " : "";
  return fence + padding + line + padding + fence;
}

/** Formats a path, a name or a cause. It is set as code only if it would otherwise be misread. */
export const literal = (text: string) => (isPlain(text) ? text : codeSpan(text));

/** Formats a title, which needs quotes to stand out in a sentence. */
export const quoted = (text: string) => (isPlain(text) && !text.includes('"') ? `"${text}"` : codeSpan(text));

/** Formats a command. The result must be placed on lines of its own. */
export function codeBlock(text: string): string {
  const fence = fenceFor(text, 3);
  return [fence, ...text.split("\n").map(exactLine), fence].join("\n");
}

/** Formats a program's output. The result must be placed on lines of its own. */
export const literalLines = (text: string) => (text.split("\n").every(isPlain) ? text : codeBlock(text));

/** Where a post has code, fences included, for channels that must treat code differently. */
export const codeIn = (post: string) =>
  [...post.matchAll(CODE)].map(({ 0: code, index: start }) => ({ code, start, end: start + code.length }));
