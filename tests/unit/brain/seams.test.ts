import fc from "fast-check";
import { expect, test } from "vitest";
import { countItems, itemsWanted, joinLists, stopsShort } from "../../../brain/loop/lists.ts";
import { joinCut, lastWords } from "../../../brain/loop/seam.ts";

const TEXT =
  "# Plan\n\nFirst we measure the café's queue 🙂, then we fix it.\n\n```js\nconst total = items.length;\n```\n\n1. Weigh\n2. Compare prices\n";

test("wherever a text is cut, and however much of it the model repeats, it joins to the original", () => {
  const property = fc.property(
    fc.integer({ min: 1, max: TEXT.length - 1 }),
    fc.constantFrom("", "Continuing:\n\n", "..."),
    (at, preface) => {
      const [before, rest] = [TEXT.slice(0, at), TEXT.slice(at)];
      const line = before.slice(before.lastIndexOf("\n") + 1);
      for (const repeated of [lastWords(before), before]) expect(joinCut(before, preface + repeated + rest)).toBe(TEXT);
      if (!line.startsWith("`")) expect(joinCut(before, line + rest)).toBe(TEXT);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test.each([
  ["The quick bro", "wn fox", "The quick brown fox"],
  ["The quick bro", "brown fox", "The quick brown fox"],
  ["It was a ban", "ana", "It was a banana"],
  ["He said hel", "lo", "He said hello"],
  ["```js\nlet a = 1;\n", "```js\nlet b = 2;\n```", "```js\nlet a = 1;\nlet b = 2;\n```"],
  ["```js\nlet a = 1;\n", "```\nDone.", "```js\nlet a = 1;\n```\nDone."],
])("%j and %j join with no seam", (before, more, whole) => expect(joinCut(before, more)).toBe(whole));

test.each([
  ["Give me 100 names for a cat", 100],
  ["please list the top twenty cities", 20],
  ["generate a list of 1,000 ideas", 1000],
  ["列出50个成语", 50],
  ["write 500 words about rain", undefined],
  ["give me up to 10 ideas", undefined],
  ["list 5 to 10 ideas", undefined],
  ["list 5 pros and name 5 cons", undefined],
  ["I need 8080 open on my firewall, what steps?", undefined],
  ["give me 5 dice rolls", undefined],
  ["create 10 test users", undefined],
  ["I need 12 good dog names", 12],
  ["why does port 8080 fail in 3 tests?", undefined],
])("%j asks for %s items", (request, wanted) => expect(itemsWanted(request, true)).toBe(wanted));

test("a Worker's report isn't held to a number of things that it was to make", () => {
  expect([itemsWanted("write 10 tests for cart", false), itemsWanted("list 10 slow tests", false)]).toEqual([
    undefined,
    10,
  ]);
});

test.each([
  ["Here you go:\n1. Tom\n2. **tom**.\n3. Kit\n   - a short name\n\nWant more?", 2],
  ["- Tom\n- Kit\n  - nested\n- Zed", 3],
  ["1. 4\n2. 2\n3. 4", 3],
  ["**A** is cheap.\n\n**B** is fast.\n\nMind:\n- cost\n- lock-in\n- support", 0],
  ["No machine is paired.\n- make an invite\n- pair it", 0],
  ["| # | Name |\n|---|---|\n| 1 | Tom |\n| 2 | Kit |", 2],
  ["Tom\nKit\nZed\nKit", 3],
  ["On it. I have asked a Worker.", 0],
])("%j has %i distinct entries", (text, count) => expect(countItems(text)).toBe(count));

test("lists join without repeats or remarks, and are numbered afresh", () => {
  expect(joinLists("Names:\n1. Tom\n2. Kit\n\nShall I go on?", "Sure!\n1. kit\n2. Zed\nEnjoy.")).toBe(
    "Names:\n1. Tom\n2. Kit\n3. Zed",
  );
});

test("a remark of substance is kept, and so is all of a list that gains nothing", () => {
  expect(joinLists("1. A\n2. B\nI recommend A.", "3. C")).toBe("I recommend A.\n1. A\n2. B\n3. C");
  expect(joinLists("1. A\n2. A\nShall I go on?", "1. A")).toBe("1. A\n2. A\nShall I go on?");
  expect(itemsWanted("List the 20 largest files and save them to big.txt", false)).toBeUndefined();
});

test.each([
  ["1. Tom\n2. Kit\nShall I continue?", true],
  ["That is too many for one response.", true],
  ["I won't help with that.", false],
  ["Which kind do you mean?\n- funny\n- classic", false],
])("whether %j stops short of ten is %s", (text, short) => expect(stopsShort(text, 10)).toBe(short));
