/** Some servers, such as Groq and Together, leave a model's reasoning in its text, between <think> and </think>. */
import type { Endpoint } from "./dialect.ts";
import type { Block } from "./model.ts";

/** `think` is the usual tag. The others are those of Amazon Nova, Gemma, gpt-oss on Bedrock, and Seed. */
const TAGS = ["think", "thinking", "thought", "reasoning", "seed:think"];
const MARKS = [
  ...TAGS.map((tag) => ({ tag, open: `<${tag}>`, close: `</${tag}>` })),
  // Magistral's and Kimi's.
  { tag: undefined, open: "[THINK]", close: "[/THINK]" },
  { tag: undefined, open: "◁think▷", close: "◁/think▷" },
];
/**
 * A chat template may write the opening tag itself, and then the reply has only the closing one. A tag that follows a
 * space or a quotation mark is only being mentioned, unless a blank line comes after it.
 */
const LONE_CLOSE = /(?<![ `'"“(])<\/think>|<\/think>(?=\n\n)/;

/**
 * Moves reasoning that opens the reply's text into a block of its own. Tags later in the text are part of the answer.
 * While the reply streams, text that may yet become an opening tag is held back.
 */
export function withoutThinkTags(blocks: Block[], { url, name }: Endpoint, extent: "so far" | "whole"): Block[] {
  const at = blocks.findIndex((block) => block.type === "text");
  const first = blocks[at];
  if (first?.type !== "text") return blocks;

  const thoughts: Thought[] = [];
  let answer = first.text.trimStart();
  let next = openingThought(answer) ?? (extent === "whole" ? unopenedThought(answer) : undefined);
  for (; next; next = openingThought(answer)) {
    thoughts.push(next);
    answer = next.rest.trimStart();
  }
  if (extent === "so far" && MARKS.some(({ open }) => open.startsWith(answer))) return blocks.toSpliced(at, 1);
  if (!thoughts[0]) return blocks;

  const { tag } = thoughts[0];
  const text = thoughts.map((thought) => thought.text).join("\n");
  const reasoning: Block = { type: "reasoning", text, provider: { host: url.host, model: name, ...(tag && { tag }) } };
  return blocks.toSpliced(at, 1, reasoning, ...(answer ? [{ ...first, text: answer }] : []));
}

interface Thought {
  /** The tag in which the thought is sent back to the model. */
  tag: string | undefined;
  text: string;
  rest: string;
}

function openingThought(text: string): Thought | undefined {
  const mark = MARKS.find(({ open }) => text.startsWith(open));
  if (!mark) return undefined;
  const found = text.indexOf(mark.close);
  const end = found < 0 ? text.length : found;
  return { tag: mark.tag, text: text.slice(mark.open.length, end), rest: text.slice(end + mark.close.length) };
}

/** An answer that shows the tags, in a code block or as a pair, keeps them. */
function unopenedThought(text: string): Thought | undefined {
  const end = text.search(LONE_CLOSE);
  if (end < 0) return undefined;
  const thought = text.slice(0, end);
  const isInCode = thought.split("```").length % 2 === 0;
  if (isInCode || thought.includes("<think>")) return undefined;
  return { tag: "think", text: thought, rest: text.slice(end + "</think>".length) };
}
