/**
 * Recognises requests for N items, and the lists that answer them. A wrong guess would put a false count in the reply,
 * so doubtful cases don't match.
 */

const LEAST_WANTED = 3;
const MOST_WANTED = 10_000;

const NUMBER_WORDS = new Map([
  ..."three four five six seven eight nine ten eleven twelve"
    .split(" ")
    .map((word, index) => [word, index + 3] as const),
  ..."twenty thirty forty fifty sixty seventy eighty ninety"
    .split(" ")
    .map((word, index) => [word, 10 * index + 20] as const),
  ["fifteen", 15],
  ["a dozen", 12],
  ["a hundred", 100],
  ["one hundred", 100],
]);
const NUMBER = `\\d{1,3}(?:,\\d{3})+|\\d+|${[...NUMBER_WORDS.keys()].join("|")}`;
const LISTING = "list|name|enumerate|suggest|brainstorm|recommend|(?:give|tell|show) me|think of|come up with|what are";
const MAKING = "generate|write|produce|provide|invent|give|i need|i want";
const FILLER = "me|us|out|down|a|an|the|all|exactly|top|first|of|list|numbered|full|complete|at least";
/** The first plural after the number, with nothing but adjectives between. */
const PLURAL =
  "(?:(?!(?:or|to|on|in|of|for|and|the|my) )[\\p{L}-]+ ){0,3}?(\\p{L}{2,}(?<![su])s|people|children|women|men)\\b";
const NOT_ITEMS =
  /^(words|lines|characters|letters|sentences|paragraphs|pages|times|tokens|\w*bytes|seconds|minutes|hours|days|weeks|months|years|dollars|rolls|flips|tosses)$/i;
const GOES_ELSEWHERE = /\b(save|write|store|put|append)\b/i;

/**
 * How many items the request asks for. Unless `isAnswerTheWork`, the items may be meant for a file, so only a plain
 * request to list them counts.
 */
export function itemsWanted(request: string, isAnswerTheWork: boolean): number | undefined {
  if (!isAnswerTheWork && GOES_ELSEWHERE.test(request)) return undefined;
  const verbs = isAnswerTheWork ? `${LISTING}|${MAKING}` : LISTING;
  const english = new RegExp(`\\b(?:${verbs})(?: (?:${FILLER}))* (${NUMBER}) ${PLURAL}`, "giu");
  const chinese = new RegExp(
    `(?:列出|列举|推荐${isAnswerTheWork ? "|给我|给出|写|生成" : ""})\\s*(\\d+)\\s*([个条项])`,
    "g",
  );
  const matches = [...request.matchAll(english), ...request.matchAll(chinese)].filter(
    ([, , noun = ""]) => !NOT_ITEMS.test(noun),
  );
  const count = matches.length === 1 ? (matches[0]?.[1] ?? "").toLowerCase() : "";
  const wanted = NUMBER_WORDS.get(count) ?? Number(count.replaceAll(",", ""));
  return wanted >= LEAST_WANTED && wanted <= MOST_WANTED ? wanted : undefined;
}

const NUMBERED = /^(?:#+ |\*\*|\| ?)?(\d+)(?:[.)](?= |\*\*)|[、．]|: | ?\|)/;
const BULLETED = /^[-*•] /;
const MAX_BARE_LENGTH = 120;
/** Allows for a heading, a sentence, and the two header lines of a table. */
const MAX_INTRO_LINES = 4;
const BLAMES_LENGTH =
  /too (?:long|many|lengthy|large|much)|(?:length|output|token|response|character) limit|(?:one|a single) (?:response|message|reply)|篇幅|太长/i;
const MAX_REFUSAL_LENGTH = 400;
const OFFERS_MORE = /continue|more|\brest\b|remaining|go on|keep going|next|so on|继续|\.\.\.|…/i;

interface List {
  intro: string[];
  /** Each entry is its first line and the lines under it. */
  entries: string[][];
  closing: string[];
}

const filled = (lines: string[]) => lines.filter((line) => line.trim());

function parse(text: string): List {
  const lines = text.trimEnd().split("\n");
  const isBare = (line: string) =>
    line.trim() !== "" && line.length <= MAX_BARE_LENGTH && !/[.:?!]$|^```/.test(line.trim());
  const isMostlyBare = lines.filter(isBare).length >= Math.max(LEAST_WANTED, lines.length - 4);
  const marker = [NUMBERED, BULLETED].find((pattern) => lines.some((line) => pattern.test(line)));
  const starts = (line: string) => (marker ? marker.test(line) : isMostlyBare && isBare(line));

  const list: List = { intro: [], entries: [], closing: [] };
  for (const line of lines) {
    if (starts(line)) list.entries.push([line]);
    else (list.entries.at(-1) ?? list.intro).push(line);
  }
  // After the last entry, whatever isn't indented under it is a closing remark.
  const last = list.entries.at(-1) ?? [];
  const hasProse = list.entries.slice(0, -1).some((entry) => entry.slice(1).some((line) => /^\S/.test(line)));
  const remark = last.findIndex(
    (line, index) => index > 0 && /^\S/.test(line) && (!hasProse || last[index - 1] === ""),
  );
  if (remark > 0) list.closing = last.splice(remark);
  while (last.at(-1) === "") last.pop();
  return list;
}

/** Whether the list is the answer itself, rather than a few points inside prose. */
function isTheAnswer({ intro, entries, closing }: List): boolean {
  const isNumbered = NUMBERED.test(entries[0]?.[0] ?? "");
  if (isNumbered) return filled(intro).length <= MAX_INTRO_LINES;
  return entries.length >= LEAST_WANTED && filled(intro).length <= 1 && filled(closing).length <= 2;
}

/** The key by which duplicate entries are found. Single digits may rightly repeat, so their key is their position. */
function keyOf([first = "", ...rest]: string[], place: number): string {
  const plain = (text: string) =>
    text
      .toLowerCase()
      .replace(/[*_`\s]+/g, " ")
      .replace(/[.,;!]+ ?$/, "")
      .trim();
  const key = plain(first.replace(NUMBERED, "").replace(BULLETED, "")) || plain(rest.join(" "));
  return /^\d$/.test(key) ? `#${place}` : key;
}

/** The number of distinct entries, or 0 if the text isn't a list. */
export function countItems(text: string): number {
  const list = parse(text);
  return isTheAnswer(list) ? new Set(list.entries.map(keyOf).filter(Boolean)).size : 0;
}

/** Merges the distinct entries of two lists and renumbers them. Returns `before` unchanged if `more` adds none. */
export function joinLists(before: string, more: string): string {
  const [first, second] = [parse(before), parse(more)];
  const seen = new Set<string>();
  const entries = [...first.entries, ...second.entries].filter(
    (entry, place) => !seen.has(keyOf(entry, place)) && seen.add(keyOf(entry, place)),
  );
  if (!entries.some((entry) => second.entries.includes(entry))) return before;
  const numbered = entries.flatMap(([line = "", ...rest], index) => [
    NUMBERED.test(line) ? line.replace(/\d+/, String(index + 1)) : line,
    ...rest,
  ]);
  const remarks = filled(first.closing).filter((line) => !OFFERS_MORE.test(line));
  // The list goes last, because it may have been cut and be continued.
  return [...(first.entries.length > 0 ? first : second).intro, ...remarks, ...numbered].join("\n");
}

/**
 * Whether the text is only the start of the list, or a refusal whose only reason is length. A question to the user is
 * neither.
 */
export function stopsShort(text: string, wanted: number): boolean {
  const count = countItems(text);
  if (count === 0) return text.length <= MAX_REFUSAL_LENGTH && BLAMES_LENGTH.test(text);
  const { intro, closing } = parse(text);
  return count < wanted && ![...intro, ...closing].some((line) => /[?？]/.test(line) && !OFFERS_MORE.test(line));
}
