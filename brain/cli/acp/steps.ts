/** A Worker's story and plan in the protocol's terms. */
import type { PlanEntry, SessionUpdate, ToolKind } from "@agentclientprotocol/sdk";
import type { StoryEntry } from "../../../common/api/review-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { codeBlock } from "../../../common/literal.ts";
import { visibleLine } from "../../../common/visible.ts";
import { worksInCopy } from "./changes.ts";
import { textContent } from "./editor.ts";

const MAX_TITLE_LENGTH = 200;
const KINDS = new Map<string, ToolKind>([
  ["read", "read"],
  ["write", "edit"],
  ["edit", "edit"],
  ["search", "search"],
  ["fetch", "fetch"],
  ["run", "execute"],
]);
/** A list item's bullet or number, and its checkbox. */
const ITEM = /^\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:\[(.)\]\s*)?(.*)$/u;

export const editsCopy = (task: TaskView, tool: string) => KINDS.get(tool) === "edit" && worksInCopy(task);

export function callUpdate(task: TaskView, { call, tool, subject }: StoryEntry & { type: "call" }): SessionUpdate {
  const kind = KINDS.get(tool.toLowerCase()) ?? "other";
  const isInCopy = editsCopy(task, tool);
  const what = visibleLine(`${tool.charAt(0).toUpperCase()}${tool.slice(1)} ${subject}`.slice(0, MAX_TITLE_LENGTH));
  return {
    sessionUpdate: "tool_call",
    toolCallId: `${task.id}-${call}`,
    title: isInCopy ? `${what} (in the task's copy)` : what,
    kind: isInCopy ? "other" : kind,
    status: "in_progress",
  };
}

export function resultUpdate(toolCallId: string, text: string, isError: boolean): SessionUpdate {
  const content = text ? [textContent(codeBlock(text.trimEnd().replaceAll("\t", "    ")))] : [];
  return { sessionUpdate: "tool_call_update", toolCallId, status: isError ? "failed" : "completed", content };
}

/** A plan is free text, and usually a checklist. An item counts as done only if the Worker has ticked it. */
export function planEntries(plan: string): PlanEntry[] {
  return plan.split(/\r?\n/).flatMap((line) => {
    const [, mark = " ", content] = ITEM.exec(line) ?? [];
    const status = mark === " " ? "pending" : /[x✓✔]/i.test(mark) ? "completed" : "in_progress";
    return content?.trim() ? [{ content: content.trim(), priority: "medium", status }] : [];
  });
}
