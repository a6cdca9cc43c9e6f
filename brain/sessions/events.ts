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

/** What one request showed beyond the turns before it. With the log, it is all that rebuilding the request takes. */
const View = z.object({
  /** The last event in the request. Those after it, though logged before the reply, are read after it. */
  read: z.int(),
  /** The facts that had changed, by topic. */
  facts: z.record(z.string(), z.string()),
  /** Each new text was cut to this many characters, to fit. */
  clip: z.int().optional(),
  /** The session has no `recall`, so a text that was cut doesn't point to it. */
  lacksRecall: z.literal(true).optional(),
  /** It asked, with tools off, for the rest of the reply before it. */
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

/** An answer that takes several replies, as far as it has come. Nobody sees it until it is concluded. */
const Draft = z.object({
  text: z.string(),
  /** How often it has been continued. */
  rounds: z.int(),
  /** It breaks off in the middle. */
  cut: z.boolean(),
  /** How many items were asked for. */
  wanted: z.int().optional(),
  /** The call that was to deliver it, and still will. */
  call: z.object({ name: z.string(), args: z.record(z.string(), z.json()) }).optional(),
  /** What to ask for next. Absent once there is no more to be had. */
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
  /** It was of no use, as the last of this many in a row. */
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

/** A call that a program has made, and what came of it. Both are abridged, and for people: the model never sees them. */
const ofProgram = { program: z.string(), number: z.int(), text: z.string() };
/** `run` is the Worker's call that began the program. */
const ProgramCall = z.object({ kind: z.literal("call"), ...ofProgram, run: CallRef.optional() });
const ProgramAnswer = z.object({ kind: z.literal("answer"), ...ofProgram, isError: z.boolean() });

export const PROGRAM_KINDS = ["call", "answer"];

/** A step of another agent that does the task. No model of Farhand's is asked to go on from it. */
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
  /** Of a call: the agent's kind of tool, and its arguments. */
  tool: z.string().optional(),
  input: z.string().optional(),
  /** Of a result: the event of its call. */
  call: z.int().optional(),
  isError: z.boolean().optional(),
});
export type AgentStep = z.infer<typeof AgentStep>;

/** One try at summarising the window. The model of later steps sees only the compaction that follows. */
const Summary = z.object({
  kind: z.literal("summary"),
  /** Its request is this prompt and the window up to `through`: without the first `skip` entries, the rest clipped. */
  prompt: z.string(),
  through: z.int(),
  skip: z.int(),
  clip: z.int(),
  requestHash: z.string(),
  answer: Answer.optional(),
  /** Why it wasn't used. */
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

/** Why a step came to nothing. For people: the model never sees it. */
const Failure = z.object({
  kind: z.literal("failure"),
  text: z.string(),
  fault: z.enum([...FAULTS, "budget", "damage", "replies", "brain"]),
  /** The loop has stopped trying. */
  final: z.boolean(),
  model: z.string().optional(),
  /** The request that failed, if it came to one. */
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

/** As the model wrote it, with the white space at its ends. */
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
