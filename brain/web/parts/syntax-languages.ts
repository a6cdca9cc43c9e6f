/** The highlighter behind syntax.tsx. Each language is a file of its own in the build. */
import { createLowlight, type LanguageFn } from "lowlight";

/** Some grammars take far longer than linear time, above all on one long line. */
const MAX_LENGTH = 100_000;
const MAX_LINE_LENGTH = 2000;

/** Each language's names, extensions and whole file names. */
const LANGUAGES: [names: string, load: () => Promise<{ default: LanguageFn }>][] = [
  ["bash sh zsh shell bashrc zshrc envrc", () => import("highlight.js/lib/languages/bash")],
  ["c h", () => import("highlight.js/lib/languages/c")],
  ["cpp c++ cc cxx hpp hh cu", () => import("highlight.js/lib/languages/cpp")],
  ["csharp cs c#", () => import("highlight.js/lib/languages/csharp")],
  ["css", () => import("highlight.js/lib/languages/css")],
  ["dart", () => import("highlight.js/lib/languages/dart")],
  ["diff patch", () => import("highlight.js/lib/languages/diff")],
  ["dockerfile docker containerfile", () => import("highlight.js/lib/languages/dockerfile")],
  ["elixir ex exs", () => import("highlight.js/lib/languages/elixir")],
  ["go golang", () => import("highlight.js/lib/languages/go")],
  ["graphql gql", () => import("highlight.js/lib/languages/graphql")],
  ["haskell hs", () => import("highlight.js/lib/languages/haskell")],
  ["ini toml cfg", () => import("highlight.js/lib/languages/ini")],
  ["java", () => import("highlight.js/lib/languages/java")],
  ["javascript js jsx mjs cjs", () => import("highlight.js/lib/languages/javascript")],
  ["json jsonc jsonl ipynb", () => import("highlight.js/lib/languages/json")],
  ["kotlin kt kts", () => import("highlight.js/lib/languages/kotlin")],
  ["lua", () => import("highlight.js/lib/languages/lua")],
  ["makefile make mk", () => import("highlight.js/lib/languages/makefile")],
  ["markdown md mdx", () => import("highlight.js/lib/languages/markdown")],
  ["perl pl pm", () => import("highlight.js/lib/languages/perl")],
  ["php", () => import("highlight.js/lib/languages/php")],
  ["powershell ps1 pwsh", () => import("highlight.js/lib/languages/powershell")],
  ["protobuf proto", () => import("highlight.js/lib/languages/protobuf")],
  ["python py pyi", () => import("highlight.js/lib/languages/python")],
  ["r", () => import("highlight.js/lib/languages/r")],
  ["ruby rb gemfile rakefile", () => import("highlight.js/lib/languages/ruby")],
  ["rust rs", () => import("highlight.js/lib/languages/rust")],
  ["scala sbt", () => import("highlight.js/lib/languages/scala")],
  ["scss", () => import("highlight.js/lib/languages/scss")],
  ["sql", () => import("highlight.js/lib/languages/sql")],
  ["swift", () => import("highlight.js/lib/languages/swift")],
  ["typescript ts tsx mts cts", () => import("highlight.js/lib/languages/typescript")],
  ["xml html htm svg vue svelte plist csproj", () => import("highlight.js/lib/languages/xml")],
  ["yaml yml", () => import("highlight.js/lib/languages/yaml")],
];

/** The highlighter's many classes, reduced to the few colours of syntax.css. */
const KINDS = Object.entries({
  "syntax-keyword": "keyword doctag template-tag selector-tag name",
  "syntax-string": "string regexp addition code link",
  "syntax-constant": "number literal attr attribute symbol meta variable selector-class selector-id bullet",
  "syntax-name": "title type built_in section",
  "syntax-comment": "comment quote",
  "syntax-removed": "deletion",
  "": "subst",
});
const KIND_OF = new Map(KINDS.flatMap(([kind, names]) => names.split(" ").map((name) => [`hljs-${name}`, kind])));

const lowlight = createLowlight();
type Nodes = ReturnType<typeof lowlight.highlight>["children"];

export async function colourerFor(hint: string) {
  const word = hint.toLowerCase().split(/[./]/).at(-1) ?? "";
  const [names, load] = LANGUAGES.find(([names]) => names.split(" ").includes(word)) ?? [];
  const language = names?.split(" ")[0];
  if (!language || !load) return undefined;
  const grammar = await load();
  if (!lowlight.registered(language)) lowlight.register(language, grammar.default);
  return (text: string) => {
    if (text.length > MAX_LENGTH || text.split("\n").some(({ length }) => length > MAX_LINE_LENGTH)) return undefined;
    const lines = linesOf(lowlight.highlight(language, text).children);
    // Use the colours only if the grammar kept every character of the text.
    return lines.map((spans) => spans.map((span) => span.text).join("")).join("\n") === text ? lines : undefined;
  };
}

function linesOf(top: Nodes) {
  const lines: { text: string; kind: string }[][] = [[]];
  function visit(nodes: Nodes, kind: string): void {
    for (const node of nodes) {
      if (node.type === "element")
        visit(node.children, KIND_OF.get(String(node.properties.className).split(",")[0] ?? "") ?? kind);
      if (node.type !== "text") continue;
      for (const [index, text] of node.value.split("\n").entries()) {
        if (index > 0) lines.push([]);
        if (text) lines.at(-1)?.push({ text, kind });
      }
    }
  }
  visit(top, "");
  return lines;
}
