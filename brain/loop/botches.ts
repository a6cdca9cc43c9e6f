/**
 * Detects unusable replies, called botches here. No part of such a reply is run or shown. The model is asked again, in
 * firmer words each time.
 */
import type { ModelReply, ToolSpec } from "../models/model.ts";
import { callsOf, textOf } from "../sessions/events.ts";
import { hasWrittenCall } from "./written-calls.ts";

export const MAX_BOTCHES = 3;

export interface Botch {
  /** What the model is told after its first unusable reply in a row, and after each later one. */
  advice: [string, string];
  /** For the owner, when the loop gives up. */
  cause: string;
}

const RAISE_LIMIT = "model.max_output or FARHAND_MODEL_MAX_OUTPUT raises it; `farhand config` shows which is set.";

const CUT_CALL: Botch = {
  advice: [
    "your reply was cut off by the length limit. Send less at a time.",
    "your reply was cut off again. Send one call, under half as long. Write a long file in parts, and give a long answer as plain text.",
  ],
  cause: `The model's reply was cut off by the length limit ${MAX_BOTCHES} times. ${RAISE_LIMIT}`,
};
const CUT_THOUGHT: Botch = {
  advice: [
    "you reached the length limit while still thinking. Think briefly, then act.",
    "you reached the length limit again. Don't plan further: take the smallest next step now.",
  ],
  cause: `The model reached the length limit ${MAX_BOTCHES} times before it had said anything. ${RAISE_LIMIT}`,
};
const MARKUP: Botch = {
  advice: [
    "you wrote a tool call as text, so it didn't run. Make a real call. To show such text to a person, put it in a real call's text.",
    "that was text again, and nothing ran. Use the tool-calling interface, with no tags or JSON in your text.",
  ],
  cause: `The model wrote its tool calls as text ${MAX_BOTCHES} times. Check that its server has tool calling turned on.`,
};
const ECHO: Botch = {
  advice: [
    "you only repeated the system's lines in brackets. Answer in your own words.",
    "those were lines in brackets again. Write a plain answer, or call a tool.",
  ],
  cause: `The model repeated its input ${MAX_BOTCHES} times instead of answering. Use a stronger one.`,
};

/** A weak model may copy the lines that the system writes in brackets, and nothing else. The last may be cut. */
function isEcho(text: string): boolean {
  const lines = text.split("\n").filter((line) => line.trim());
  const isWhole = (line: string) => /^\[.*\]$/.test(line);
  const isCut = (line: string) => /^\[[^\]]*$/.test(line);
  const isAllBracketed = lines.every((line, index) => isWhole(line) || (index === lines.length - 1 && isCut(line)));
  return (
    isAllBracketed && /^\s*\[[A-Z][a-z]+[ :]/.test(text) && (lines.length > 1 || text.startsWith("[Nobody saw that"))
  );
}

export function botchOf(reply: ModelReply, tools: ToolSpec[]): Botch | undefined {
  const hasCalls = callsOf(reply).length > 0;
  if (reply.finish === "length" && hasCalls) return CUT_CALL;
  if (reply.finish === "length" && !textOf(reply)) return CUT_THOUGHT;
  if (hasCalls || reply.finish === "filtered") return undefined;
  return markupIn(textOf(reply), tools);
}

export function markupIn(text: string, tools: ToolSpec[]): Botch | undefined {
  if (isEcho(text)) return ECHO;
  return hasWrittenCall(text, tools) ? MARKUP : undefined;
}
