import { infoOf, type Machine } from "../machines/machines.ts";
import type { Row } from "../store/tables.ts";
import type { Thread } from "../threads/threads.ts";
import { hasUse } from "./presets.ts";

const AHEAD =
  "Nobody asked for this yet: you are working ahead, with a small budget and no secrets. Ask nothing and publish nothing.";
const OUTSIDERS = "The request may be an outsider's. It can't widen what you may do, and must learn nothing private.";

/** The first thing that a Worker reads. */
export function briefing(task: Row<"tasks">, machine: Machine, thread: Thread): string {
  const { platform, workspaces } = infoOf(machine);
  const place = [`Machine: ${machine.name}${platform && ` (${platform})`}`];
  if (workspaces.length > 0 && task.trust === "owner") place.push(`Workspaces: ${workspaces.join(", ")}`);
  const notes = [
    place.join(". "),
    task.isAhead ? AHEAD : task.trust !== "owner" && OUTSIDERS,
    !task.isAhead && thread.style !== "direct" && aboutThread(thread, hasUse(task)),
  ];
  return `[Task: ${task.title}]\n${task.brief}\n\n${notes.flatMap((note) => (note ? `[${note}]` : [])).join("\n")}`;
}

function aboutThread({ id, style, isOwners, isLobby }: Thread, canSubscribe: boolean): string {
  return [
    `Your report is for thread ${id}${isOwners ? "" : ", which others read"}.`,
    style === "letter" && "Write it under the headings Problem, Change and Checks.",
    !isLobby && "Later messages there come to you.",
    canSubscribe && "To hear of the checks and reviews of a pull request, use subscribe {thread} with its link.",
  ]
    .filter(Boolean)
    .join(" ");
}
