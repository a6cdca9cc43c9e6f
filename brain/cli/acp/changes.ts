/** Shows a task's changes as diffs, and says whether they are in the user's files. */
import { posix, win32 } from "node:path";
import type { ToolCallContent } from "@agentclientprotocol/sdk";
import { randomKey } from "../../../clients/typescript/client.ts";
import type { ChangedFileView, HunkView, ReviewView } from "../../../common/api/review-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { codeBlock, literal, quoted } from "../../../common/literal.ts";
import { type Editor, textContent } from "./editor.ts";

const MAX_FILES = 50;

export const worksInCopy = ({ place }: TaskView) => place?.kind === "clone" || place?.kind === "scratch";

export async function showChanges(editor: Editor, task: TaskView, review: ReviewView): Promise<void> {
  const { id, title, place, changes } = task;
  const isApplied = changes ? changes.applied : !worksInCopy(task);
  // An editor takes a diff's path for a file that has been changed. So a proposal names the task's copy of the file.
  const root = isApplied ? (worksInCopy(task) ? place?.origin : place?.path) : worksInCopy(task) && place?.path;
  const files = review.files.slice(0, MAX_FILES);
  for (const file of files) {
    const path = root && (root.startsWith("/") ? posix : win32).join(root, file.path);
    await editor.update({
      sessionUpdate: "tool_call",
      toolCallId: `change-${randomKey()}`,
      title: `${isApplied ? "In your files" : "Proposed, not in your files"}: ${file.path} (${file.status.replace("_", " ")})`,
      kind: isApplied ? "edit" : "other",
      status: "completed",
      content: [...remarksOn(file, id), ...file.hunks.map((hunk) => diffOf(file, hunk, path))],
      ...(isApplied && path && file.status !== "deleted" && { locations: [{ path }] }),
    });
  }

  const hidden = review.fileCount - files.length;
  const lines = [
    ...review.autorun.map(({ path, remark }) => `**Check ${literal(path)}:** ${literal(remark)}`),
    ...review.notes.map(literal),
    hidden > 0 && `${hidden} more files are not shown. \`farhand task diff ${id}\` has them all.`,
    review.fileCount === 0 ? `${quoted(title)} has changed no files.` : adviceOn(task, isApplied),
  ];
  await editor.say(lines.filter(Boolean).join("\n\n"));
}

function adviceOn({ id, title, changes }: TaskView, isApplied: boolean): string {
  const where = `The changes of ${quoted(title)} are ${isApplied ? "already" : "**not**"} in your files.`;
  if (!changes) return `${where} It is still working.`;
  if (changes.review !== "pending") return `${where} They were ${changes.review}.`;
  if (changes.pushed) return `${where} They have been pushed. \`/accept ${id}\` closes the review.`;
  return isApplied
    ? `${where} \`/accept ${id}\` keeps them, and \`/undo ${id}\` takes them out.`
    : `${where} \`/accept ${id}\` brings them in, and \`/discard ${id}\` gives them up.`;
}

function remarksOn(file: ChangedFileView, task: string): ToolCallContent[] {
  const { oldPath, oldMode, newMode, lineCount, hunks } = file;
  const missing = lineCount - hunks.reduce((sum, { lines }) => sum + lines.length, 0);
  const remarks = [
    oldPath && `Renamed from ${literal(oldPath)}.`,
    file.status === "changed" && oldMode !== newMode && `Its mode changes from ${oldMode} to ${newMode}.`,
    file.binary && "A binary file.",
    ...file.remarks.map(literal),
    missing > 0 && `${missing} lines of this diff are not shown. \`farhand task diff ${task}\` has them all.`,
  ].filter(Boolean);
  return remarks.length > 0 ? [textContent(remarks.join("\n\n"))] : [];
}

/** With no path, there is no file that holds the change, and the hunk is shown as text. */
function diffOf({ status }: ChangedFileView, { lines }: HunkView, path: string | false | undefined): ToolCallContent {
  if (!path) return textContent(codeBlock(lines.join("\n")));
  const side = (mark: string) =>
    lines
      .map((line, index) =>
        line[0] === " " || line[0] === mark ? line.slice(1) + (lines[index + 1]?.[0] === "\\" ? "" : "\n") : "",
      )
      .join("");
  return { type: "diff", path, oldText: status === "added" ? null : side("-"), newText: side("+") };
}
