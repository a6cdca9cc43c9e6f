import { z } from "zod";
import { MODEL_APIS } from "../models/model.ts";

/** Events hold the very text that the model saw, so a change to the code's wording never rewrites history. */

const provider = z.json().optional();
const count = z.number().nullable();

/** Names a tool call by its place in the log, because providers' own ids go missing and repeat. */
const CallRef = z.object({ reply: z.int(), index: z.int() });
export type CallRef = z.infer<typeof CallRef>;

/** The prompt and tools in force for the replies after it. */
const Setup = z.object({
  kind: z.literal("setup"),
  prompt: z.string(),
  tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: z.record(z.string(), z.json()) })),
});
export type Setup = z.infer<typeof Setup>;

/** Something for the model to read. A `reminder` or `retry` is the loop's own answer to the reply before it. */
const Input = z.object({
  kind: z.literal("input"),
  source: z.enum(["trigger", "brief", "steer", "report", "job", "notice", "reminder", "retry"]),
  text: z.string(),
});
export type Input = z.infer<typeof Input>;

const Reply = z.object({
  kind: z.literal("reply"),
  /** The last event in its request. Those after it, though logged before the reply, are read after it. */
  read: z.int(),
  /** The facts that had changed, by topic, as its request showed them. */
  facts: z.record(z.string(), z.string()),
  /** SHA-256 of its request. */
  requestHash: z.string(),
  api: z.enum(MODEL_APIS),
  model: z.string(),
  blocks: z.array(
    z.discriminatedUnion("type", [
      z.object({ type: z.literal("text"), text: z.string(), provider }),
      z.object({ type: z.literal("reasoning"), text: z.string(), provider }),
      z.object({ type: z.literal("call"), id: z.string(), name: z.string(), arguments: z.string(), provider }),
    ]),
  ),
  finish: z.enum(["complete", "length", "filtered"]),
  finishReason: z.string(),
  usage: z.object({ input: count, cached: count, output: count }),
});
export type Reply = z.infer<typeof Reply>;

/** Stands in for a call's result if the model is woken before that comes. */
const Pending = z.object({ kind: z.literal("pending"), call: CallRef, text: z.string() });

const Result = z.object({ kind: z.literal("result"), call: CallRef, text: z.string(), isError: z.boolean() });

/** Why a step came to nothing. For people: the model never sees it. */
const Failure = z.object({ kind: z.literal("failure"), text: z.string() });

export const Event = z.discriminatedUnion("kind", [Setup, Input, Reply, Pending, Result, Failure]);
export type Event = z.infer<typeof Event>;

export type Logged<E extends Event = Event> = E & { seq: number };

export function textOf(reply: Pick<Reply, "blocks">): string {
  return reply.blocks
    .map((block) => (block.type === "text" ? block.text : ""))
    .join("")
    .trim();
}
