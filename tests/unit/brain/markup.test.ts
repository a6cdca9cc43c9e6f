import fc from "fast-check";
import { Lexer } from "marked";
import { expect, test } from "vitest";
import { messageOf } from "../../../brain/connectors/feishu/post.ts";
import { htmlOf } from "../../../brain/connectors/mail/html.ts";
import { forGitHub } from "../../../brain/connectors/markup.ts";
import { richMessage } from "../../../brain/connectors/slack/blocks.ts";
import { fitsChat, leadOf } from "../../../brain/threads/chat-length.ts";
import { letterPieces } from "../../../brain/threads/letter-length.ts";

const TABLE = "| 名字 | Time |\n|---|--:|\n| `a` | 3 |\n| | 12 |";
const POST = `## Done\n\nSee [the **diff**](https://x.test/?a=1&b=2).\n\n1. One\n   - [x] Inner\n2. ~~Two~~\n\n${TABLE}\n\n> Said`;
const URL = "https://x.test/?a=1&b=2";
const item = (text, style) => ({ elements: [style ? { text, style } : { text }] });

test("Slack gets headings, links, nested lists and a table as its own blocks", () => {
  const [before, table, after] = richMessage(`${POST}\n\n${TABLE}`).blocks;
  expect(before.elements).toMatchObject([
    {
      elements: [
        { text: "Done", style: { bold: true } },
        { text: "\n\n" },
        { text: "See " },
        { type: "link", url: URL, text: "the " },
        { type: "link", url: URL, text: "diff", style: { bold: true } },
        { text: "." },
      ],
    },
    { type: "rich_text_list", style: "ordered", indent: 0, elements: [item("One")] },
    { style: "bullet", indent: 1, elements: [{ elements: [{ text: "☑ " }, { text: "Inner" }] }] },
    { style: "ordered", offset: 1, elements: [item("Two", { strike: true })] },
  ]);
  expect(table).toMatchObject({ type: "table", column_settings: [{ align: "left" }, { align: "right" }] });
  expect(table.rows[2]).toMatchObject([{ elements: [item(" ")] }, { elements: [item("12")] }]);
  expect(after.elements).toMatchObject([{ type: "rich_text_quote" }, { type: "rich_text_preformatted" }]);
});

test("Feishu gets rich text with a table in columns, and plain text where that is enough or all that fits", () => {
  const lines = JSON.parse(messageOf(POST).content).zh_cn.content;
  expect(lines.map((line) => line.map(({ text }) => text).join(""))).toEqual([
    ...["Done", "", "See the diff.", "1. One", "    • ☑ Inner", "2. Two"],
    ...["名字  Time\n----  ----\na        3\n        12", "▎Said"],
  ]);
  expect(lines[2][2]).toEqual({ tag: "a", text: "diff", href: URL, style: ["bold"] });
  expect(["Hello.\nBye.", "*a* ".repeat(700)].map((post) => messageOf(post).msg_type)).toEqual(["text", "text"]);
});

test("mail gets HTML that holds no tag, script link or picture of the post's", () => {
  expect(htmlOf(POST)).toMatch(
    /<h2>Done.*<a href="https:[^>]*>the <strong>.*<ol>.*<ul>.*<table.*right">12<.*<blockquote>/s,
  );
  const html = htmlOf('<pre> <img src=x> [a](javascript:b) ![c](https://x.test/"onload=d)\n\n<script>\ne');
  expect(html.match(/<[^>]*>/g)).toEqual([
    "<p>",
    '<a href="https://x.test/&#34;onload=d">',
    "</a>",
    "</p>",
    "<p>",
    "<br>",
    "</p>",
  ]);
});

test.each([
  "rm build/*.o dist/*.js",
  "Edit __init__.py",
  "2*3*4",
  "Vec<T> &amp; <b>",
  "[1]: failed",
  "~5 to ~a~",
  "src/**/a/**/b",
])("%s stays as it is, also outside code", (text) => {
  expect(
    richMessage(text)
      .blocks[0].elements[0].elements.map((one) => one.text)
      .join(""),
  ).toBe(text);
  expect(htmlOf(text).replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code))).toBe(`<p>${text}</p>\n`);
});

test("GitHub shows an unknown tag and fetches no image, and code is left alone wherever it stands", () => {
  const code = "1. Run\n   ~~~\n   a <b> ![c](d) @e/f\n   ~~~\n\n<details> <https://x.test> `<T>`";
  expect(forGitHub(`${code} Vec<T> <!-- !![a](https://x.test)`)).toBe(`${code} Vec&lt;T> &lt;!-- [a](https://x.test)`);
});

test("no Markdown makes a mention, an empty element or a foreign tag", () => {
  const marks = [
    "*",
    "**",
    "_",
    "`",
    "```",
    "\n",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "|",
    "|-|",
    "[",
    "](",
    ")",
    "!",
    " ",
    "a",
    "\\",
  ];
  const pings = ["<!channel>", "<@U1>", '<at user_id="all">', "<img src=x>", "<pre>", "https://x.test", "- [ ] "];
  const posts = fc
    .array(fc.constantFrom(...marks, ...pings), { minLength: 1, maxLength: 25, size: "max" })
    .map((all) => all.join(""));
  fc.assert(
    fc.property(posts, (post) => {
      const { text, blocks } = richMessage(post);
      expect(text).not.toMatch(/[<>]/);
      expect(JSON.stringify(blocks)).not.toMatch(/"text":""|"elements":\[\]/);
      const feishu = JSON.parse(messageOf(post).content);
      const prose =
        feishu.text ?? JSON.stringify(feishu.zh_cn.content.flat().map((one) => one.tag !== "code_block" && one.text));
      expect(prose).not.toContain("<at ");
      expect(htmlOf(post)).not.toMatch(/<img|<at|<!|<pre>/);
    }),
    { seed: 1, numRuns: process.env.THOROUGH ? 20_000 : 300 },
  );
});

test("a table's marks are not words, and a long post is not cut inside a row or a link", () => {
  const rows = (count) => `| a | b |\n| --- | --- |${"\n| one two | three |".repeat(count)}`;
  expect(fitsChat(rows(30))).toBe(true);
  expect(leadOf(rows(60))).toMatch(/\| one two \| three \|\n\n…\n/);
  expect(leadOf(`${"word ".repeat(78)}[the long label](https://x.test) ${"word ".repeat(50)}`)).toMatch(/word…\n/);
});

test.each([
  ["code", `Log:\n\`\`\`\`sh\n${"echo ``` *a*\n".repeat(6000)}\`\`\`\``],
  ["table", `Rows:\n\n| a | b |\n|---|---|${"\n| one two | three |".repeat(4000)}`],
])("%s that spans two pieces of a letter is still that in both", (type, text) => {
  const pieces = letterPieces(text);
  expect(pieces.map((piece) => new Lexer().lex(piece).at(-1).type)).toEqual([type, type]);
  expect(pieces.join("").match(/\*a\*|three/g)).toHaveLength(text.match(/\*a\*|three/g).length);
  expect(pieces[0].length).toBeLessThan(65_000);
});

test.each(["Vec<T> ", "<a", "@a/b\n", "😀", "line\n"])("a long letter of %j fits GitHub once it is escaped", (unit) => {
  const text = `.${unit.repeat(Math.ceil(125_000 / unit.length))}`;
  const pieces = letterPieces(text);
  expect(pieces.join("") === text && pieces.every((piece) => piece.isWellFormed())).toBe(true);
  for (const piece of pieces) expect(forGitHub(piece).length).toBeLessThan(65_000);
});
