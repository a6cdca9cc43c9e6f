/** A Worker's log as a person would follow it: what it was told, what it said, and what it did. */
import type { StoryEntry, StoryView } from "../../common/api/review-views.ts";
import { isoTime } from "../../common/api/views.ts";
import type { Db } from "../store/store.ts";
import { type AgentStep, callsOf, type Input, type Logged, textOf } from "./events.ts";
import { eventRows, parseEvent } from "./log.ts";
import { getSession } from "./sessions.ts";

const EVENTS_PER_PAGE = 200;
/** Longer arguments and results are shortened. The event has the full text. */
const MAX_DETAIL_LENGTH = 8000;
const MAX_DETAILS = 20;
/** The arguments that say most about a call, whatever its tool. */
export const SUBJECTS = ["command", "path", "url", "query", "code", "job", "text"];

/** Maps an external agent's kind of tool to the equivalent Worker tool, or else to a verb. */
const AGENT_TOOLS = new Map(
  Object.entries({
    read: "read",
    edit: "edit",
    search: "search",
    fetch: "fetch",
    execute: "Run",
    delete: "Delete",
    move: "Move",
    think: "Think",
  }),
);

/** With neither `after` nor `before`, the newest page. */
export async function readStory(
  db: Db,
  id: string,
  wanted: { after?: number | undefined; before?: number | undefined },
): Promise<StoryView> {
  const { lastSeq, prunedSeq } = await getSession(db, id);
  const last = Math.min(lastSeq, wanted.before === undefined ? lastSeq : wanted.before - 1);
  const after = Math.max(prunedSeq, wanted.after ?? last - EVENTS_PER_PAGE);
  const through = Math.min(last, after + EVENTS_PER_PAGE);
  const rows = await eventRows(db, id).where("seq", ">", after).where("seq", "<=", through).orderBy("seq").execute();
  const items = rows.flatMap((row) => {
    const event = parseEvent(row);
    return event ? entriesOf(event, { seq: row.seq, at: isoTime(row.at) }) : [];
  });
  return { items, after, through, hasEarlier: after > prunedSeq, hasLater: through < lastSeq };
}

type Place = Pick<StoryEntry, "seq" | "at">;

function entriesOf(event: Logged, place: Place): StoryEntry[] {
  switch (event.kind) {
    case "input":
      return inputEntries(event, place);
    case "reply": {
      // The calls of a draft or an unusable reply were not run.
      if (event.draft || event.botched) return [];
      const text = textOf(event);
      const calls = callsOf(event).map((call, index) => callEntry(call, `${event.seq}.${index}`, place));
      return text ? [{ ...place, type: "text", text }, ...calls] : calls;
    }
    case "result": {
      const { call, text, isError } = event;
      return [{ ...place, type: "result", call: `${call.reply}.${call.index}`, text: shortened(text), isError }];
    }
    case "call":
      return [programCallEntry(event, place)];
    case "answer": {
      const { program, number, text, isError } = event;
      return [{ ...place, type: "result", call: `${program}.${number}`, text, isError }];
    }
    case "agent":
      return agentEntries(event, place);
    case "failure":
      return [{ ...place, type: "failure", text: event.text }];
    default:
      return [];
  }
}

/** The event's text is the tool's name and its arguments, which may have been cut. */
function programCallEntry({ program, number, text, run }: Extract<Logged, { kind: "call" }>, place: Place): StoryEntry {
  const [name = ""] = text.split(" ", 1);
  const about = aboutCall({ name, arguments: text.slice(name.length + 1) });
  return { ...place, type: "call", call: `${program}.${number}`, ...about, within: run && `${run.reply}.${run.index}` };
}

function agentEntries({ step, text, tool = "", input, call, isError = false }: AgentStep, place: Place): StoryEntry[] {
  switch (step) {
    case "text":
      return [{ ...place, type: "text", text }];
    case "call": {
      const details = Object.entries(fieldsOf(input ?? "")).filter(([, value]) => value !== text);
      const about = { tool: AGENT_TOOLS.get(tool) ?? "Use", subject: text };
      return [{ ...place, type: "call", call: `${place.seq}.0`, ...about, details: details.slice(0, MAX_DETAILS) }];
    }
    case "result":
      return [{ ...place, type: "result", call: `${call}.0`, text, isError }];
    case "question":
    case "done":
    case "failed":
      return [{ ...place, type: "report", call: `${place.seq}.0`, status: step, text }];
    case "problem":
      return [{ ...place, type: "failure", text }];
    default:
      return [];
  }
}

function inputEntries({ source, text }: Input, place: Place): StoryEntry[] {
  if (source === "steer") {
    const [header = "", from = "elsewhere"] = /^\[Message from (.*)\]\n/.exec(text) ?? [];
    return [{ ...place, type: "message", from, text: text.slice(header.length) }];
  }
  const job = source === "job" && /^\[Job (\w+) /.exec(text)?.[1];
  return job ? [{ ...place, type: "job", job, text }] : [];
}

type ToolCall = { name: string; arguments: string };

function callEntry(toolCall: ToolCall, call: string, place: Place): StoryEntry {
  const [tool, args] = toolAndArgs(toolCall);
  if (tool === "report" && args.text)
    return { ...place, type: "report", call, status: args.status ?? "", text: args.text };
  return { ...place, type: "call", call, ...aboutCall(toolCall) };
}

function toolAndArgs({ name, arguments: json }: ToolCall): [string, Record<string, string>] {
  const given = fieldsOf(json);
  return name === "use" && given.tool ? [given.tool, fieldsOf(given.args ?? "{}")] : [name, given];
}

function aboutCall(toolCall: ToolCall) {
  const [tool, args] = toolAndArgs(toolCall);
  const first = SUBJECTS.find((key) => key in args) ?? Object.keys(args)[0] ?? "";
  const others = Object.entries(args).filter(([key]) => key !== first);
  const details = others.slice(0, MAX_DETAILS).map(([key, value]): [string, string] => [key, shortened(value)]);
  return { tool, subject: shortened(args[first] ?? ""), details };
}

/** Each field of a JSON object as text. */
function fieldsOf(json: string): Record<string, string> {
  try {
    const fields = Object.entries(JSON.parse(json || "{}"));
    return Object.fromEntries(
      fields.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
    );
  } catch {
    return { arguments: json };
  }
}

const shortened = (text: string) =>
  text.length > MAX_DETAIL_LENGTH
    ? `${text.slice(0, MAX_DETAIL_LENGTH)}\n[${text.length - MAX_DETAIL_LENGTH} more characters are in the trajectory]`
    : text;
