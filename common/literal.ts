/** Notices are Markdown. These put someone else's text into one, so that every channel shows it as it is. */
import { exactLine } from "./visible.ts";

/** A run of backticks that is longer than any in the text. */
const fenceFor = (text: string, least: number) =>
  "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));

/** For a title, a path or a short command. Line breaks and invisible characters are spelled out. */
export function codeSpan(text: string): string {
  const line = exactLine(text) || " ";
  const fence = fenceFor(line, 1);
  // Markdown drops one space from each end.
  const padding = /^[` ]|[` ]$/.test(line) && line.trim() ? " " : "";
  return fence + padding + line + padding + fence;
}
