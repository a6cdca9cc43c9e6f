/** An answer that was cut, or that stops short of the items asked for, is held as a draft and continued with tools off. */
import type { ModelReply } from "../models/model.ts";
import { callsOf, type Draft, rawTextOf } from "../sessions/events.ts";
import { countItems, joinLists, stopsShort } from "./lists.ts";
import type { Role } from "./role.ts";
import { joinCut, lastWords, startsOver } from "./seam.ts";

const MAX_ROUNDS = 4;
/** The limit that applies instead while a requested list keeps growing. */
const MAX_LIST_ROUNDS = 20;
/** With its closing notes, a draft must fit the tools that deliver it. */
const MAX_LENGTH = 99_000;

/** The answer that a reply gives to a person. Undefined if the reply does anything else. */
export function answerIn(reply: ModelReply, role: Role): Pick<Draft, "text" | "call"> | undefined {
  const [call, ...others] = callsOf(reply);
  if (!call) return rawTextOf(reply).trim() && reply.finish !== "filtered" ? { text: rawTextOf(reply) } : undefined;
  if (others.length > 0 || reply.finish !== "complete") return undefined;
  try {
    const { text, ...args } = JSON.parse(call.arguments);
    return typeof text === "string" && role.isAnswer(call.name, args)
      ? { text, call: { name: call.name, args } }
      : undefined;
  } catch {
    // The tool tells the model what is wrong with its arguments.
    return undefined;
  }
}

/** Returns undefined if the answer is already complete. */
export function beginDraft(
  answer: Pick<Draft, "text" | "call">,
  reply: ModelReply,
  wanted: number | undefined,
): Draft | undefined {
  const cut = reply.finish === "length";
  if (!cut && !(wanted && stopsShort(answer.text, wanted))) return undefined;
  return withNext({ ...answer, rounds: 0, cut, wanted });
}

export function extendDraft({ next: _, ...before }: Draft, reply: ModelReply): Draft {
  const added = rawTextOf(reply);
  if (reply.finish === "filtered" || !added.trim()) return before;
  if (before.cut && startsOver(before.text, added)) {
    // Two versions can't be joined, and asking again would only bring a third. Keep the new one if it is complete.
    return reply.finish === "complete" ? { ...before, text: added, cut: false } : before;
  }
  const text = before.cut ? joinCut(before.text, added) : joinLists(before.text, added);
  const draft = {
    ...before,
    text,
    rounds: before.rounds + 1,
    cut: reply.finish === "length" && (before.cut || countItems(text) > countItems(before.text)),
  };
  const { wanted, rounds, cut } = draft;
  const listGrew = wanted !== undefined && countItems(text) > countItems(before.text) && rounds < MAX_LIST_ROUNDS;
  const goesOn = cut
    ? listGrew || (text.length > before.text.length && rounds < MAX_ROUNDS)
    : wanted !== undefined && stopsShort(text, wanted) && (listGrew || (before.cut && rounds < MAX_LIST_ROUNDS));
  return withNext(draft, goesOn);
}

function withNext(draft: Draft, goesOn = true): Draft {
  const { text, cut, wanted } = draft;
  if (text.length > MAX_LENGTH) return { ...draft, text: text.slice(0, MAX_LENGTH), cut: true };
  if (!goesOn) return draft;
  if (cut) {
    return {
      ...draft,
      next: `[The length limit cut you off. Go on as plain text, with no preface. Start by repeating exactly these last words of yours:]\n${lastWords(text)}`,
    };
  }
  const count = countItems(text);
  const standing =
    count > 0
      ? `That is ${count} distinct items of the ${wanted} asked for. Give further ones`
      : `Length is no obstacle: you will be asked again until all ${wanted} are there. Give as many as fit`;
  return {
    ...draft,
    next: `[${standing}, as a plain list in the same form, with no repeats and no remarks. Invent no facts: if there are no more, say only that.]`,
  };
}

/**
 * The draft's text as it is delivered, with notes on how many of the requested items it has and whether it was cut off.
 */
export function finalText({ text, cut, wanted }: Draft): string {
  // Don't count the entry in which the text breaks off.
  const count = Math.max(0, countItems(text) - Number(cut && !text.endsWith("\n")));
  const tally =
    wanted !== undefined &&
    (count > 0 || (!cut && stopsShort(text, wanted))) &&
    `[Delivered ${Math.min(count, wanted)} of ${wanted}.]`;
  return [text.trim(), cut && "[Partial: the reply was cut off, and couldn't be finished.]", tally]
    .filter(Boolean)
    .join("\n\n");
}
