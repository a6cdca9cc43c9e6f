/** Some servers, such as Groq and Together, leave a model's reasoning in its text, between <think> and </think>. */
import type { Endpoint } from "./dialect.ts";
import type { Block } from "./model.ts";

/** The second is Amazon Nova's. */
const TAGS = ["think", "thinking"];
/** A chat template may write the opening tag itself, and then the reply has only the closing one. */
const LONE_CLOSE = /\n<\/think>\n/;

/**
 * Moves reasoning that opens the reply's text into a block of its own. Tags later in the text are part of the answer.
 * While the reply streams, text that may yet become an opening tag is held back.
 */
export function withoutThinkTags(blocks: Block[], { url, name }: Endpoint, extent: "so far" | "whole"): Block[] {
  const at = blocks.findIndex((block) => block.type === "text");
  const first = blocks[at];
  if (first?.type !== "text") return blocks;
  const text = first.text.trimStart();
  if (extent === "so far" && TAGS.some((tag) => `<${tag}>`.startsWith(text))) return blocks.toSpliced(at, 1);

  const opened = TAGS.find((tag) => text.startsWith(`<${tag}>`));
  const tag = opened ?? "think";
  const end = opened ? text.indexOf(`</${tag}>`) : extent === "whole" ? loneClose(text) : -1;
  if (!opened && end < 0) return blocks;
  const thought = text.slice(opened ? `<${tag}>`.length : 0, end < 0 ? undefined : end);
  const answer = end < 0 ? "" : text.slice(end + `</${tag}>`.length).trimStart();
  const reasoning: Block = { type: "reasoning", text: thought, provider: { host: url.host, model: name, tag } };
  return blocks.toSpliced(at, 1, reasoning, ...(answer ? [{ ...first, text: answer }] : []));
}

/** An answer that shows the tags, in a code block or as a pair, keeps them. */
function loneClose(text: string): number {
  const at = text.search(LONE_CLOSE);
  return at < 0 || /```|<think>/.test(text.slice(0, at)) ? -1 : at + 1;
}
