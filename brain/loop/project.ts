import type { Block, Message, ModelRequest } from "../models/model.ts";
import type { CallRef, Logged, Reply, Setup } from "../sessions/events.ts";
import { DamagedLog } from "../sessions/sessions.ts";

/** What one request shows beyond the log's earlier turns. A reply records its own, so its request can be rebuilt. */
export type View = Pick<Reply, "read" | "facts">;

const PORTABLE_CALL_ID = /^[\w-]{1,64}$/;

/**
 * The request for a step that reads the log up to `view.read`. Pure: the same log and view give the same request, and
 * a later request starts with every message of an earlier one.
 */
export function project(log: readonly Logged[], setup: Setup, view: View): ModelRequest {
  const replies = log.filter((event) => event.kind === "reply").filter(({ seq }) => seq <= view.read);
  const messages: Message[] = [];
  const calls = new Map<string, Call>();
  const usedIds = new Set<string>();
  let open: Call[] = [];
  let next = 0;

  function show({ read, facts }: View) {
    const from = next;
    while ((log[next]?.seq ?? Number.POSITIVE_INFINITY) <= read) next++;
    messages.push(...newsMessages(log.slice(from, next), facts, open, calls));
  }

  for (const reply of replies) {
    show(reply);
    open = [];
    const blocks = reply.blocks.map((block): Block => {
      if (block.type !== "call") return block;
      const key = keyOf({ reply: reply.seq, index: open.length });
      let id = PORTABLE_CALL_ID.test(block.id) ? block.id : `call_${key}`;
      for (let attempt = 0; usedIds.has(id); attempt++) id = `call_${key}_${attempt}`;
      usedIds.add(id);
      const call = { key, id, name: block.name };
      open.push(call);
      calls.set(key, call);
      return { ...block, id };
    });
    messages.push({ role: "assistant", api: reply.api, blocks });
  }
  show(view);
  return { prompt: setup.prompt, tools: setup.tools, messages };
}

interface Call {
  key: string;
  id: string;
  name: string;
}

const keyOf = ({ reply, index }: CallRef) => `${reply}_${index}`;

/** One result for each call of the turn before, as every provider demands, and then all else as one message. */
function newsMessages(news: Logged[], facts: View["facts"], open: Call[], calls: Map<string, Call>): Message[] {
  const answers = new Map<string, { text: string; isError: boolean }>();
  const texts = Object.values(facts).map((fact) => `[${fact}]`);
  for (const event of news) {
    if (event.kind === "input") texts.push(event.text);
    if (event.kind !== "result" && event.kind !== "pending") continue;
    const call = calls.get(keyOf(event.call));
    if (!call) throw new DamagedLog(`Event ${event.seq} answers a call that isn't in the log.`);
    const isError = event.kind === "result" && event.isError;
    if (open.includes(call)) answers.set(call.key, { text: event.text, isError });
    else
      texts.push(`[${isError ? "Error from" : "Result of"} your earlier ${call.name} call ${call.id}]\n${event.text}`);
  }
  const results = open.map(({ key, id, name }): Message => {
    const answer = answers.get(key);
    if (!answer) throw new DamagedLog(`The log has no result for call ${id}.`);
    return { role: "tool", id, name, ...answer };
  });
  return texts.length > 0 ? [...results, { role: "user", text: texts.join("\n\n") }] : results;
}

/** Of the facts as they are now, those that the model hasn't been shown. */
export function changedFacts(log: readonly Logged[], facts: View["facts"]): View["facts"] {
  const shown: View["facts"] = {};
  for (const event of log) if (event.kind === "reply") Object.assign(shown, event.facts);
  return Object.fromEntries(Object.entries(facts).filter(([topic, fact]) => shown[topic] !== fact));
}
