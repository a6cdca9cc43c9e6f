import { z } from "zod";
import { FAULTS, modelApiSchema } from "../models/model.ts";

/** Events hold the very text that the model saw, so a change to a prompt or a tool never rewrites history. */

const provider = z.json().optional();
const count = z.number().nullable();

/** Names a tool call by its place in the log, because providers' own ids go missing and repeat. */
const CallRef = z.object({ reply: z.int(), index: z.int() });
export type CallRef = z.infer<typeof CallRef>;

/** The prompt and tools in force for the requests after it. */
const Setup = z.object({
  kind: z.literal("setup"),
  prompt: z.string(),
  tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: z.record(z.string(), z.json()) })),
});
export type Setup = z.infer<typeof Setup>;

/** Something for the model to read. A `reminder`, `retry` or `partial` is the loop's own answer to the reply before it. */
const Input = z.object({
  kind: z.literal("input"),
  source: z.enum(["trigger", "brief", "steer", "report", "job", "notice", "reminder", "retry", "partial"]),
  text: z.string(),
  image: z.object({ file: z.string(), type: z.string() }).optional(),
});
export type Input = z.infer<typeof Input>;

/**
 * What one request showed in addition to the earlier turns. The log and this view are enough to rebuild the request.
 */
const View = z.object({
  /** The last event in the request. Later events are shown after the reply, even if they were logged before it. */
  read: z.int(),
  /** The facts that had changed, by topic. */
  facts: z.record(z.string(), z.string()),
  /** Each new text was cut to this many characters, to fit. */
  clip: z.int().optional(),
  /** The session has no `recall`, so a text that was cut doesn't point to it. */
  lacksRecall: z.literal(true).optional(),
  /** The text with which the request asked, with tools off, for the rest of the previous reply. */
  ask: z.string().optional(),
});
export type View = z.infer<typeof View>;

const Answer = z.object({
  api: modelApiSchema,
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
  usage: z.object({ input: count, cached: count, written: z.number().optional(), output: count }),
});

/** An answer that takes several replies, as written so far. Nobody sees it until it is concluded. */
const Draft = z.object({
  text: z.string(),
  /** How often it has been continued. */
  rounds: z.int(),
  /** The text breaks off in the middle. */
  cut: z.boolean(),
  /** How many items were asked for. */
  wanted: z.int().optional(),
  /** The tool call that will deliver the answer once it is concluded. */
  call: z.object({ name: z.string(), args: z.record(z.string(), z.json()) }).optional(),
  /** The prompt that asks for the next part. Absent once the draft won't be continued. */
  next: z.string().optional(),
});
export type Draft = z.infer<typeof Draft>;

const Reply = z.object({
  kind: z.literal("reply"),
  ...View.shape,
  /** SHA-256 of its request. */
  requestHash: z.string(),
  ...Answer.shape,
  /** With a draft, the reply's calls are not run. */
  draft: Draft.optional(),
  /** Set if the reply was unusable. It counts the unusable replies in a row, including this one. */
  botched: z.int().optional(),
});
export type Reply = z.infer<typeof Reply>;

/** Stands in for a call's result if the model is woken before that comes. */
const Pending = z.object({ kind: z.literal("pending"), call: CallRef, text: z.string() });

const Result = z.object({
  kind: z.literal("result"),
  call: CallRef,
  text: z.string(),
  isError: z.boolean(),
  image: z.object({ file: z.string(), type: z.string() }).optional(),
});

/**
 * Fields of the events that record a program's call and its result. Both texts are abridged and meant for people. The
 * model never sees them.
 */
const ofProgram = { program: z.string(), number: z.int(), text: z.string() };
/** `run` is the Worker's call that began the program. */
const ProgramCall = z.object({ kind: z.literal("call"), ...ofProgram, run: CallRef.optional() });
const ProgramAnswer = z.object({ kind: z.literal("answer"), ...ofProgram, isError: z.boolean() });

export const PROGRAM_KINDS = ["call", "answer"];

/** A step by an external agent that does the task. Farhand's own models never continue from it. */
const AgentStep = z.object({
  kind: z.literal("agent"),
  step: z.enum([
    "session",
    "prompt",
    "text",
    "thought",
    "plan",
    "call",
    "result",
    "question",
    "done",
    "failed",
    "problem",
  ]),
  text: z.string(),
  /** For a call: the agent's kind of tool, and the arguments. */
  tool: z.string().optional(),
  input: z.string().optional(),
  /** For a result: the event number of its call. */
  call: z.int().optional(),
  isError: z.boolean().optional(),
});
export type AgentStep = z.infer<typeof AgentStep>;

/** One attempt at summarising the window. In later steps, the model sees only the compaction that follows. */
const Summary = z.object({
  kind: z.literal("summary"),
  /**
   * The request was this prompt and the window up to `through`. The first `skip` entries were left out, and the rest
   * clipped to `clip` characters.
   */
  prompt: z.string(),
  through: z.int(),
  skip: z.int(),
  clip: z.int(),
  requestHash: z.string(),
  answer: Answer.optional(),
  /** Why the summary wasn't used. */
  flaw: z.string().optional(),
});
export type Summary = z.infer<typeof Summary>;

/** From here on, `text` stands for every earlier reply and for all events up to `through`. */
const Compaction = z.object({
  kind: z.literal("compaction"),
  through: z.int(),
  text: z.string(),
  /** The part of `text` that the next compaction builds on. */
  summary: z.string(),
  by: z.enum(["model", "trim", "repair"]),
});
export type Compaction = z.infer<typeof Compaction>;

/** Why a step failed. It is meant for people, and the model never sees it. */
const Failure = z.object({
  kind: z.literal("failure"),
  text: z.string(),
  fault: z.enum([...FAULTS, "budget", "damage", "replies", "brain"]),
  /** The loop has stopped trying. */
  final: z.boolean(),
  model: z.string().optional(),
  /** The request that failed, if the step got as far as making one. */
  request: z.object({ ...View.shape, requestHash: z.string() }).optional(),
});
export type Failure = z.infer<typeof Failure>;

export const Event = z.discriminatedUnion("kind", [
  Setup,
  Input,
  Reply,
  Pending,
  Result,
  ProgramCall,
  ProgramAnswer,
  AgentStep,
  Summary,
  Compaction,
  Failure,
]);
export type Event = z.infer<typeof Event>;

export type Logged<E extends Event = Event> = E & { seq: number };

/** The reply's text as the model wrote it, untrimmed. */
export function rawTextOf(reply: Pick<Reply, "blocks">): string {
  return reply.blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
}

export const textOf = (reply: Pick<Reply, "blocks">) => rawTextOf(reply).trim();

export const isSteer = (event: Event) => event.kind === "input" && event.source === "steer";

export const callsOf = (reply: Pick<Reply, "blocks">) => reply.blocks.filter((block) => block.type === "call");

/** An event in plain words, without the model's reasoning. */
export function wordsOf(event: Event): string {
  switch (event.kind) {
    case "setup":
      return `${event.prompt}\nTools: ${event.tools.map(({ name }) => name).join(", ")}`;
    case "reply":
      return [textOf(event), ...callsOf(event).map((call) => `${call.name} ${call.arguments}`)]
        .filter(Boolean)
        .join("\n");
    case "agent":
      return [event.text, event.input].filter(Boolean).join("\n");
    case "summary":
      return [event.flaw, event.answer && textOf(event.answer)].filter(Boolean).join("\n");
    default:
      return event.text;
  }
}
