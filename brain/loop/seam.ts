/** Joins a text that was cut off to its continuation, without a gap or repeated words. */

/** An overlap of this length counts as a repeat, even if it starts in the middle of a word. */
const SURE_OVERLAP = 12;
const LEAST_OVERLAP = 2;
const QUOTED_LENGTH = 60;
const OPENING_LENGTH = 24;

/** What models put before the text when they carry on. */
const PREFACES = [
  /^\s*[([*_]*(?:(?:sure|okay|ok|certainly|of course)\W+)?(?:continuing|continued|continuation|picking up|here(?: is|'s) the (?:rest|continuation))\b[^\n]{0,80}?[:.)\]*_]+[ \t]*\n+/i,
  /^\s*(?:\.{3}|…)\s?/,
];

/**
 * The last few whole words of a text. The model is asked to start by repeating them, which shows exactly where to join,
 * including white space.
 */
export function lastWords(text: string): string {
  const tail = text.slice(-QUOTED_LENGTH);
  return (text.length > QUOTED_LENGTH ? tail.replace(/^\S*\s+(?=\S)/, "") : tail).replace(/^\p{Surrogate}/u, "");
}

/**
 * Whether the model restarted its answer in other words instead of continuing. A text whose lines all start alike
 * doesn't count as restarted.
 */
export function startsOver(before: string, continuation: string): boolean {
  const [first, second] = [before.trim(), continuation.trim()];
  const opening = first.slice(0, OPENING_LENGTH);
  return second.startsWith(opening) && !second.startsWith(first) && first.lastIndexOf(opening) === 0;
}

export function joinCut(before: string, continuation: string): string {
  let added = PREFACES.reduce((text, preface) => text.replace(preface, ""), continuation);
  // Inside a block of code, a model often opens the block again.
  if ((before.match(/^```/gm)?.length ?? 0) % 2 === 1) added = added.replace(/^\s*```\w+\n/, "");
  for (const candidate of [continuation, added, added.trimStart()]) {
    const overlap = overlapOf(before, candidate);
    const start = before.length - overlap;
    const lead = before[start - 1] ?? "\n";
    const isRepeat =
      overlap >= SURE_OVERLAP || (overlap >= LEAST_OVERLAP && /\s/.test(lead)) || (overlap > 0 && lead === "\n");
    if (isRepeat) return before + candidate.slice(overlap);
  }
  return before + added;
}

/** The length of the longest end of `a` that is also the start of `b`, by Knuth, Morris and Pratt's failure function. */
function overlapOf(a: string, b: string): number {
  const text = `${b}\0${a.slice(-b.length)}`;
  const borders = new Uint32Array(text.length);
  for (let at = 1, length = 0; at < text.length; at++) {
    while (length > 0 && text[at] !== text[length]) length = borders[length - 1] ?? 0;
    if (text[at] === text[length]) length++;
    borders[at] = length;
  }
  return b ? Math.min(borders.at(-1) ?? 0, b.length) : 0;
}
