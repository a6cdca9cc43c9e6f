import { z } from "zod";
import type { Block, CallBlock } from "./model.ts";

export const fragmentSchema = z.object({
  index: z.number().nullish(),
  id: z.string().nullish(),
  function: z.object({ name: z.string().nullish(), arguments: z.string().nullish() }).nullish(),
  /** Gemini's thought signature, which it wants back. */
  extra_content: z.json().optional(),
});
type Fragment = z.infer<typeof fragmentSchema>;

/**
 * Joins streamed fragments into calls at the end of `blocks`, and returns how many characters each fragment added.
 * Servers leave out or repeat both the index and the id. The SDK drops or merges a fragment that it can't place. Here
 * such a fragment continues the latest call that it could belong to.
 */
export function callJoiner(blocks: Block[], host: string): (fragment: Fragment) => number {
  const started: { index: Fragment["index"]; call: CallBlock }[] = [];
  return (fragment) => {
    const { index, id, extra_content } = fragment;
    const name = fragment.function?.name ?? "";
    const text = fragment.function?.arguments ?? "";
    const candidates = started.filter((other) => index == null || other.index === index).map(({ call }) => call);
    let call = candidates.findLast((other) => id && other.id === id) ?? candidates.at(-1);
    if (!call && !id && !name && !text) return 0;
    if (!call || startsAnother(call, id ?? "", name, text)) {
      // A second call to the same tool under the same id is recognised only by its arguments. Its name has already gone
      // by, so it is copied from the first.
      call = { type: "call", id: "", name: name ? "" : (call?.name ?? ""), arguments: "" };
      started.push({ index, call });
      blocks.push(call);
    } else if (repeats(call, id ?? "", text)) {
      return 0;
    }
    const before = sizeOf(call);
    call.id ||= id ?? "";
    call.name ||= name;
    call.arguments += text;
    if (extra_content == null || call.provider) return sizeOf(call) - before;
    call.provider = { host, extra_content };
    return sizeOf(call) - before + JSON.stringify(extra_content).length;
  };
}

/** Some servers send the name, or a fresh id, with every fragment, so neither alone starts a call. */
function startsAnother(call: CallBlock, id: string, name: string, text: string): boolean {
  if (name && call.name && (name !== call.name || (id && call.id && id !== call.id))) return true;
  return text.trimStart().startsWith("{") && isWhole(call.arguments) && !repeats(call, id, text);
}

function repeats(call: CallBlock, id: string, text: string): boolean {
  return id !== "" && id === call.id && text === call.arguments && isWhole(text);
}

function isWhole(text: string): boolean {
  if (!text.trimEnd().endsWith("}")) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const sizeOf = (call: CallBlock) => call.id.length + call.name.length + call.arguments.length;
