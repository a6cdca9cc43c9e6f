import { styleText } from "node:util";
import type { FeedEntry } from "../../../common/api/feed-views.ts";
import { needsInWords } from "../../../common/needs.ts";
import { visibleLine } from "../../../common/visible.ts";

const LINE_LENGTH = 140;

/** Formats a status line, as opposed to the agent's own words. It is dimmed on a terminal. */
export function aside(line: string, stream: NodeJS.WriteStream): string {
  const text = `· ${visibleLine(line.length > LINE_LENGTH ? `${line.slice(0, LINE_LENGTH - 1)}…` : line)}`;
  return stream.isTTY && stream.hasColors() ? styleText("dim", text) : text;
}

/** Turns the feed into lines about the work of one thread's tasks. `known` has the titles of those already open. */
export function progressOf(
  thread: string,
  known: { id: string; title: string }[] = [],
): (entry: FeedEntry) => string | undefined {
  const titles = new Map(known.map(({ id, title }) => [id, title]));
  const lastLines = new Map<string, string>();

  return (entry) => {
    if (entry.type === "gap") return "Some of what happened meanwhile is no longer in the feed.";
    if (entry.type === "machine") return `${entry.name} is ${entry.online ? "online" : "offline"}`;
    if (entry.type === "task" && (entry.thread === thread || entry.followers?.includes(thread))) {
      titles.set(entry.id, entry.title);
      const progress = ["working", "paused"].includes(entry.state) && entry.note ? `: ${entry.note}` : "";
      const line = `${entry.title} (${entry.id}) is ${entry.state.replace("_", " for the ")}${progress}`.replace(
        "is failed",
        "failed",
      );
      if (lastLines.get(entry.id) === line) return undefined;
      lastLines.set(entry.id, line);
      return line;
    }
    if (entry.type === "approval" && entry.state === "open" && titles.has(entry.scope))
      return `${titles.get(entry.scope)}: approval ${entry.id} is needed to ${needsInWords(entry.needs)}`;
    if (entry.type !== "job" || entry.chore || !titles.has(entry.scope)) return undefined;
    if (entry.state === "queued" || entry.state === "awaiting_approval") return undefined;
    const { kind, summary, state, exitCode, scope } = entry;
    if (kind !== "command")
      return state === "running"
        ? undefined
        : `${titles.get(scope)}: ${kind} ${summary}${state === "exited" ? "" : ` (${state})`}`;
    return `${titles.get(scope)}: ${state === "running" ? "$" : state === "exited" ? `exit ${exitCode}:` : `${state}:`} ${summary}`;
  };
}
