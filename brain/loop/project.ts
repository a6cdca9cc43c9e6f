/**
 * Turns a window of the log into a request. Past requests are rebuilt with this code, so its wording and limits are
 * part of the log's format. A change to them must apply to new events only.
 */
import { createHash } from "node:crypto";
import type { Block, Image, Message, ModelRequest } from "../models/model.ts";
import { jsonOf } from "../models/tokens.ts";
import type { CallRef, Logged, Setup, View } from "../sessions/events.ts";
import { DamagedLog } from "../sessions/log.ts";

const PORTABLE_CALL_ID = /^[\w-]{1,64}$/;
/** The most characters shown of one text, however much room there is. A person's own words are exempt. */
const MOST_SHOWN = 32_000;
const HELD = { text: "Held until the text is whole.", isError: false };

export const hashOf = (request: ModelRequest) => createHash("sha256").update(jsonOf(request)).digest("hex");

/** Shortens a long text to its two ends, with a note on where to find the rest. */
export function clipped(text: string, most: number, seq: number | undefined): string {
  if (text.length <= most) return text;
  const head = Math.ceil((most * 2) / 3);
  const where = seq === undefined ? "" : `: recall event ${seq}, offset ${head}`;
  const short = `${text.slice(0, head)}\n[${text.length - most} characters left out${where}]\n${text.slice(text.length - most + head)}`;
  return short.length < text.length ? short : text;
}

export const headOf = (log: readonly Logged[]) => log.findLast((event) => event.kind === "compaction");

/** The replies that the model still sees as its own turns. */
export function turnsOf(log: readonly Logged[]) {
  const since = headOf(log)?.seq ?? 0;
  return log.filter((event) => event.kind === "reply").filter(({ seq }) => seq > since);
}

interface Call {
  key: string;
  id: string;
  name: string;
  /** The call never ran, because its reply was part of a draft. */
  held: boolean;
}

const keyOf = ({ reply, index }: CallRef) => `${reply}_${index}`;

/**
 * The request that follows every reply in `log`, and reads its other events up to `view.read`. Pure: the same log and
 * view give the same request, and until the next compaction a later request starts with every message of an earlier one.
 */
export function project(log: readonly Logged[], setup: Setup, view: View): ModelRequest {
  const head = headOf(log);
  const messages: Message[] = [];
  const calls = new Map<string, Call>();
  const usedIds = new Set<string>();
  let open: Call[] = [];
  let next = log.findIndex(({ seq }) => seq > (head?.through ?? 0));

  /**
   * Adds one result for each call of the previous turn, as every provider requires, and then everything else as one
   * message.
   */
  function show({ read, facts, clip = Number.POSITIVE_INFINITY, lacksRecall, ask }: View): void {
    const answers = new Map<string, { text: string; isError: boolean }>();
    const images: Image[] = [];
    const texts = [
      ...(head && messages.length === 0 ? [head.text] : []),
      ...Object.values(facts).map((fact) => `[${fact}]`),
    ];
    for (let event = log[next]; event && event.seq <= read; event = log[++next]) {
      if (event.kind !== "input" && event.kind !== "result" && event.kind !== "pending") continue;
      const isPersons = event.kind === "input" && ["trigger", "brief", "steer"].includes(event.source);
      const text = clipped(
        event.text,
        isPersons ? clip : Math.min(clip, MOST_SHOWN),
        lacksRecall ? undefined : event.seq,
      );
      if (event.kind === "input") {
        texts.push(text);
        if (event.image) images.push(event.image);
        continue;
      }
      const call = calls.get(keyOf(event.call));
      if (!call && event.call.reply > (head?.seq ?? 0))
        throw new DamagedLog(`Event ${event.seq} answers a call that isn't in the log.`);
      const isError = event.kind === "result" && event.isError;
      const which = call
        ? `earlier ${call.name} call ${call.id}`
        : `call number ${event.call.index + 1} of event ${event.call.reply}`;
      if (event.kind === "result" && event.image) {
        images.push(event.image);
        texts.push(`[Image from your ${which}]`);
      }
      if (call && open.includes(call)) answers.set(call.key, { text, isError });
      else if (event.kind === "result") texts.push(`[${isError ? "Error from" : "Result of"} your ${which}]\n${text}`);
    }
    for (const { key, id, name, held } of open) {
      const answer = held ? HELD : answers.get(key);
      if (!answer) throw new DamagedLog(`The log has no result for call ${id}.`);
      messages.push({ role: "tool", id, name, ...answer });
    }
    if (ask) texts.push(ask);
    // No provider takes a request that doesn't end in something for the model to answer.
    if (texts.length > 0 || open.length === 0)
      messages.push({ role: "user", text: texts.join("\n\n") || "[Carry on.]", ...(images.length > 0 && { images }) });
  }

  for (const reply of turnsOf(log)) {
    show(reply);
    open = [];
    const blocks = reply.blocks.map((block): Block => {
      if (block.type !== "call") return block;
      const key = keyOf({ reply: reply.seq, index: open.length });
      let id = PORTABLE_CALL_ID.test(block.id) ? block.id : `call_${key}`;
      for (let attempt = 0; usedIds.has(id); attempt++) id = `call_${key}_${attempt}`;
      usedIds.add(id);
      const call = { key, id, name: block.name, held: reply.draft !== undefined };
      open.push(call);
      calls.set(key, call);
      return { ...block, id };
    });
    messages.push({ role: "assistant", api: reply.api, blocks });
  }
  show(view);
  return { prompt: setup.prompt, tools: setup.tools, messages, ...(view.ask !== undefined && { toolsOff: true }) };
}

/** The current facts that the model hasn't been shown yet. */
export function changedFacts(log: readonly Logged[], facts: View["facts"]): View["facts"] {
  const shown: View["facts"] = Object.assign({}, ...turnsOf(log).map((reply) => reply.facts));
  return Object.fromEntries(Object.entries(facts).filter(([topic, fact]) => (shown[topic] ?? "") !== fact));
}
