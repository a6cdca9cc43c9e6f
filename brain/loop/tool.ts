import { z } from "zod";
import type { CallBlock, ToolSpec } from "../models/model.ts";
import type { CallRef } from "../sessions/events.ts";
import { append, getSession } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";

const MAX_CALLS_PER_TURN = 32;

/** One reply being applied, inside its step's transaction. */
export interface Turn {
  tx: Tx;
  session: string;
  /** The events after `since`, up to `read`, were new to this reply. */
  since: number;
  read: number;
  /** The reply's own event number. */
  reply: number;
  /**
   * A draft that the previous turn wrote and nobody has seen. It was too long for one reply, so the model can't repeat
   * it in a call either.
   */
  unseen?: string;
}

export type Outcome =
  /**
   * With `wake`, the model reads the result now instead of with the next waking event. With `rests`, it stops working
   * for now.
   */
  | {
      result: string;
      wake: boolean;
      rests?: true;
      /** What a program gets in place of the text. */
      value?: unknown;
    }
  /** A later `result` event settles the call. The text is shown if the model is woken first. */
  | { pending: string };

/** A tool only reads and changes rows. It refuses by throwing a Rejection, worded for the model that must recover. */
export interface Tool {
  spec: ToolSpec;
  /** The tool runs after the turn's other calls. A tool that reports on those calls needs this. */
  last: boolean;
  /** The tool makes progress, so repeated turns that call it are not a sign of a loop. */
  advances: boolean;
  /** For a dispatching tool, which takes `{tool, args}`: whether it can call the tool with this name. */
  opens?(name: string): boolean;
  /** For a dispatching tool: the tools that it can call, as far as they are known in advance. */
  behind?: Tool[];
  /** The TypeScript type that the tool returns to a program. Most tools return their text, and leave this out. */
  gives?: { type: string; note: string } | undefined;
  /** A program can't call it. */
  isDirectOnly?: boolean;
  run(turn: Turn, args: unknown, call: CallRef): Promise<Outcome>;
}

interface ToolDefinition<Shape extends z.ZodRawShape> {
  name: string;
  description: string;
  args: Shape;
  last?: boolean;
  advances?: boolean;
  gives?: Tool["gives"];
  run(turn: Turn, args: z.infer<z.ZodObject<Shape>>, call: CallRef): Promise<Outcome>;
}

export function defineTool<Shape extends z.ZodRawShape>(definition: ToolDefinition<Shape>): Tool {
  const { name, description, args, last = false, advances = false, gives, run } = definition;
  const schema = z.strictObject(args);
  return {
    spec: { name, description, parameters: briefJsonSchema(schema) },
    last,
    advances,
    gives,
    run(turn, given, call) {
      const parsed = schema.safeParse(withoutNulls(given));
      if (parsed.success) return run(turn, parsed.data, call);
      const faults = parsed.error.issues.map(({ path, message }) => [...path, message].join(": "));
      throw new Rejection("invalid", `Wrong arguments for ${name}. ${faults.join(". ")}.`);
    },
  };
}

/**
 * The JSON schema without its limits. Every request pays for the schema, while a call rarely breaks a limit, and then
 * the error states it.
 */
function briefJsonSchema(schema: z.ZodType): ToolSpec["parameters"] {
  const unsaid = /^(\$schema|additionalProperties|(min|max)(Length|Items|imum)|exclusiveMinimum)$/;
  return JSON.parse(JSON.stringify(z.toJSONSchema(schema), (key, value) => (unsaid.test(key) ? undefined : value)));
}

/** Some models write null for an argument that they mean to leave out. */
function withoutNulls(args: unknown): unknown {
  if (typeof args !== "object" || args === null || Array.isArray(args)) return args;
  return Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
}

/**
 * Applies a turn's calls in order and logs a result for each. No call runs after a refusal, because the model wrote it
 * assuming that the earlier ones would work. `continues` says whether a result woke the session. `advanced` says
 * whether a call to a tool with `advances` succeeded.
 */
export async function applyCalls(turn: Turn, tools: Tool[], calls: CallBlock[], skipAll?: string) {
  const { tx, session } = turn;
  let skip = calls.length > MAX_CALLS_PER_TURN ? `a turn may have at most ${MAX_CALLS_PER_TURN} calls.` : skipAll;
  let woke = false;
  let rests = false;
  let advanced = false;
  const rank = (block: CallBlock) => Number(tools.some(({ spec, last }) => last && spec.name === block.name));
  for (const [index, block] of [...calls.entries()].sort(([, a], [, b]) => rank(a) - rank(b))) {
    const call = { reply: turn.reply, index };
    try {
      if (calls.length > 1 && (await getSession(tx.db, session)).state === "ended")
        skip ??= "an earlier call ended the work.";
      if (skip) throw new Rejection("invalid", `Not run: ${skip}`);
      const outcome = await runCall(turn, tools, block, call);
      advanced ||= tools.some(({ spec, advances }) => advances && spec.name === block.name);
      if ("pending" in outcome) {
        await append(tx, session, { kind: "pending", call, text: outcome.pending }, "passive");
      } else {
        const effect = outcome.wake ? "waking" : "passive";
        await append(tx, session, { kind: "result", call, text: outcome.result, isError: false }, effect);
        woke ||= outcome.wake;
        rests ||= outcome.rests === true;
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      await append(tx, session, { kind: "result", call, text: error.message, isError: true }, "waking");
      skip ??= "another call in this turn failed.";
      woke = true;
    }
  }
  return { continues: woke, rests, advanced };
}

/** Runs a call whose result is already in the log. Returns true if the call was refused, which wakes the session. */
export async function deliverBy(turn: Turn, tools: Tool[], name: string, args: object): Promise<boolean> {
  try {
    await runCall(turn, tools, { name, arguments: JSON.stringify(args) }, { reply: turn.reply, index: 0 });
    return false;
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await append(turn.tx, turn.session, { kind: "input", source: "retry", text: `[${error.message}]` }, "waking");
    return true;
  }
}

export function runCall(
  turn: Turn,
  tools: Tool[],
  block: Pick<CallBlock, "name" | "arguments">,
  call: CallRef,
): Promise<Outcome> {
  const named = tools.find(({ spec }) => spec.name === block.name);
  const tool = named ?? tools.find(({ opens }) => opens?.(block.name));
  if (!tool) {
    const names = tools.map(({ spec }) => spec.name).join(", ");
    throw new Rejection("invalid", `There is no tool "${block.name.slice(0, 64)}". Yours are: ${names}.`);
  }
  let args: unknown;
  try {
    args = JSON.parse(block.arguments.trim() || "{}");
  } catch {
    throw new Rejection("invalid", "The arguments are not valid JSON. Send the call again.");
  }
  return tool.run(turn, named ? args : { tool: block.name, args }, call);
}
