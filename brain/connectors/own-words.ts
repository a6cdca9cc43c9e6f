import type { Quote } from "../triggers/carried.ts";

export const OWN_POST = "It is the agent's own.";

const FENCE = /^\s*(```|~~~)/;
const QUOTE = /^\s*(?:[-*+] )?(>|&gt;)/;
const SET_APART = /`[^`]*`|"[^"]*"|“[^“”]*”/g;
/** An unclosed comment or element matches to the end of the text, which keeps the search linear. */
const HIDDEN = /<!--[\s\S]*?(-->|$)|<(blockquote|code|pre)\b[\s\S]*?(<\/\2>|$)/gi;

/**
 * The lines of a message that are set as a quotation, outside its code. They stay in its text.
 * This is for mail and GitHub, where replying copies another person's words. In a chat, the sender types such lines.
 */
export function quotedLines(text: string): Quote[] {
  const prose = text.split("```").filter((_, index, all) => index % 2 === 0 || index === all.length - 1);
  const quoted = prose
    .join(" ")
    .split("\n")
    .filter((line) => QUOTE.test(line));
  return quoted.length > 0 ? [{ kind: "quote", sender: "", text: quoted.join("\n") }] : [];
}

/** Removes the quoted parts of a text. A mention counts only in the sender's own words. */
export function ownWords(text: string): string {
  let isFenced = false;
  const lines = text
    .replace(HIDDEN, " ")
    .split("\n")
    .flatMap((line) => {
      const fences = line.split(/```|~~~/).length - 1;
      const wasFenced = isFenced;
      if (fences % 2 === 1 && (isFenced || FENCE.test(line) || line.includes("```"))) isFenced = !isFenced;
      if (wasFenced || QUOTE.test(line)) return [];
      return (isFenced ? line.slice(0, line.search(/```|~~~/)) : line).replace(/`+/g, "`").replace(SET_APART, " ");
    });
  return lines.join("\n");
}
