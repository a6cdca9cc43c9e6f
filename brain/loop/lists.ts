/** Requests for N items, and the lists that answer them. A wrong guess would make a false claim, so doubt means no. */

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
const LISTING = "list|name|enumerate|suggest|brainstorm|recommend|(?:give|tell|show) me|think of|come up with|what are";
const MAKING = "generate|write|produce|provide|create|make|invent|give|need|want";
const FILLER = "me|us|out|down|a|an|the|all|exactly|top|first|of|list|numbered|full|complete|at least";
const NOT_ITEMS =
  /^(words?|lines?|characters?|letters|sentences|paragraphs|pages|times|tokens|[km]?bytes|seconds|minutes|hours|days|weeks|months|years|dollars|percent|or|to)$/i;

/** `isAnswerTheWork` also takes verbs such as "write", whose items might otherwise go into files. */
export function itemsWanted(request: string, isAnswerTheWork: boolean): number | undefined {
  const verbs = isAnswerTheWork ? `${LISTING}|${MAKING}` : LISTING;
  const number = `\\d{1,3}(?:,\\d{3})+|\\d+|${[...NUMBER_WORDS.keys()].join("|")}`;
  const english = new RegExp(`\\b(?:${verbs})(?: (?:${FILLER}))* (${number}) (\\p{L}+)`, "giu");
  const chinese = isAnswerTheWork
    ? /(?:列出|列举|给我|给出|推荐|写|生成)\s*(\d+)\s*([个条项])/g
    : /(?:列出|列举|推荐)\s*(\d+)\s*([个条项])/g;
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

interface List {
  intro: string[];
  /** Each with the lines under it. */
  entries: string[][];
}

function parse(text: string): List {
  const lines = text.trimEnd().split("\n");
  const filled = lines.filter((line) => line.trim());
  const isBare = (line: string) =>
    line.trim() !== "" && line.length <= MAX_BARE_LENGTH && !/[.:?!]$|^```/.test(line.trim());
  const isMostlyBare =
    filled.length >= LEAST_WANTED &&
    filled.filter(isBare).length >= filled.length - 2 &&
    lines.length - filled.length <= 2;
  const marker = [NUMBERED, BULLETED].find((pattern) => lines.some((line) => pattern.test(line)));
  const starts = (line: string) => (marker ? marker.test(line) : isMostlyBare && isBare(line));

  const list: List = { intro: [], entries: [] };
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
  if (remark > 0) last.length = remark;
  while (last.at(-1) === "") last.pop();
  return list;
}

function keyOf(entry: string[]): string {
  const [first = "", ...rest] = entry;
  const plain = (text: string) =>
    text
      .toLowerCase()
      .replace(/[*_`\s]+/g, " ")
      .replace(/[.,;!]+ ?$/, "")
      .trim();
  return plain(first.replace(NUMBERED, "").replace(BULLETED, "")) || plain(rest.join(" "));
}

export const countItems = (text: string) => new Set(parse(text).entries.map(keyOf).filter(Boolean)).size;

/** One list of the distinct entries of both, numbered afresh. */
export function joinLists(before: string, more: string): string {
  const [first, second] = [parse(before), parse(more)];
  if (second.entries.length === 0) return before;
  const seen = new Set<string>();
  const entries = [...first.entries, ...second.entries].filter(
    (entry) => !seen.has(keyOf(entry)) && seen.add(keyOf(entry)),
  );
  const numbered = entries.flatMap(([line = "", ...rest], index) => [
    NUMBERED.test(line) ? line.replace(/\d+/, String(index + 1)) : line,
    ...rest,
  ]);
  return [...(first.entries.length > 0 ? first : second).intro, ...numbered].join("\n");
}

const BLAMES_LENGTH =
  /too (?:long|many|lengthy|large|much)|(?:length|output|token|response|character) limit|(?:one|a single) (?:response|message|reply)|篇幅|太长/i;
const OFFERS_MORE = /continue|more|rest|remaining|go on|keep going|next|继续/i;

/** Whether the text is the start of the list, or a refusal that blames nothing but its length. A question is neither. */
export function stopsShort(text: string, wanted: number): boolean {
  const count = countItems(text);
  if (count === 0) return BLAMES_LENGTH.test(text);
  const lines = text.trim().split("\n");
  const remarks = [lines[0] ?? "", lines.at(-1) ?? ""].filter((line) => !NUMBERED.test(line) && !BULLETED.test(line));
  return count < wanted && !remarks.some((line) => /[?？]/.test(line) && !OFFERS_MORE.test(line));
}
