/** Chat posts are kept short, because they are read on a phone between other things. */
import { codeIn } from "../../common/literal.ts";

export const MAX_CHAT_WORDS = 100;
const MAX_CHAT_LENGTH = 3000;
const LEAD_WORDS = 80;
const LEAD_LENGTH = 1000;
const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u;
const TABLE_MARK = /^[|:-]*\|[|:-]*$|^:?-{3,}:?$/;
/** Matches what must not be cut in half, or its markup would show: a table's row, a link and bold text. */
const UNBROKEN = /^ *\|.*|\[[^[\]\n]*\]\([^()\n]*\)|\*\*[^*\n]+\*\*/gm;

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * The offset at which each word ends. A path or a link is one word, and Chinese is split into words by a dictionary.
 */
function wordEnds(text: string): number[] {
  return [...text.slice(0, MAX_CHAT_LENGTH).matchAll(/\S+/g)].flatMap(({ 0: run, index: start }) => {
    if (TABLE_MARK.test(run)) return [];
    if (!UNSPACED.test(run)) return start + run.length;
    const words = [...segmenter.segment(run)].filter(({ isWordLike }) => isWordLike);
    return words.map(({ index, segment }) => start + index + segment.length);
  });
}

export const fitsChat = (text: string) => text.length <= MAX_CHAT_LENGTH && wordEnds(text).length <= MAX_CHAT_WORDS;

/** The start of a long text, to post when the whole text is sent as a file. */
export function leadOf(text: string): string {
  // Never cut inside code. Half a command could be mistaken for the whole, and without its closing fence it would be
  // read as markup.
  const start = text.slice(0, MAX_CHAT_LENGTH);
  const marked = [...start.matchAll(UNBROKEN)].map(({ 0: mark, index }) => ({
    start: index,
    end: index + mark.length,
  }));
  const spans = [...codeIn(start), ...marked];
  const words = wordEnds(text);
  const last = words.slice(0, LEAD_WORDS).at(-1) ?? 0;
  const end = [...words, ...marked.map(({ end }) => end)]
    .sort((a, b) => a - b)
    .findLast((at) => at <= Math.min(last, LEAD_LENGTH) && !spans.some(({ start, end }) => start < at && at < end));
  const lead = text.slice(0, end ?? 0);
  return `${lead}${lead.endsWith("```") ? "\n" : lead.endsWith("|") ? "\n\n" : ""}…\nThe whole is in the file.`;
}
