export const OWN_POST = "It is the agent's own.";

const FENCE = /^\s*(```|~~~)/;
const QUOTE = /^\s*(?:[-*+] )?(>|&gt;)/;
const SET_APART = /`[^`]*`|"[^"]*"|“[^“”]*”/g;
/** What a span may leave open runs to the end, which keeps the search linear. */
const HIDDEN = /<!--[\s\S]*?(-->|$)|<(blockquote|code|pre)\b[\s\S]*?(<\/\2>|$)/gi;

/** A text without what it only quotes: a mention counts where the sender says it themselves. */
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
