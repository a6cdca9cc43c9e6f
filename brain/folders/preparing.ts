/** From a task's start until its Worker is told where it works. */
import { z } from "zod";
import { FOLDER_KINDS } from "../../common/api/states.ts";
import { handOver } from "../calls/handover.ts";
import type { Job } from "../machines/jobs.ts";
import { getMachine, infoOf, type Machine } from "../machines/machines.ts";
import { append, setSessionState } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { branchOf, changeFolder, type Folder, getFolder, holderOf } from "../tasks/folder-record.ts";
import { presetOf } from "../tasks/presets.ts";
import { finishTask, type Task } from "../tasks/tasks.ts";
import { announce } from "../threads/notices.ts";
import { awaitChore, complaintOrGap, runScript, saidBy, scriptNamed } from "./chores.ts";
import { rulesAndSkills } from "./rules.ts";

/** The scripts need a POSIX shell. */
export const runsScripts = (machine: Machine) => !["", "win32"].includes(infoOf(machine).platform);

export async function prepare(tx: Tx, task: Task, folder: Folder): Promise<void> {
  const { place, asked, outsiders, inCheckout } = folder;
  if (!runsScripts(await getMachine(tx.db, task.machineId))) {
    if (outsiders || place === "scratch")
      return finishTask(tx, task, "failed", "It needs a folder of its own, and Farhand can't make one on Windows.");
    await changeFolder(tx, task.id, { kind: "plain", path: asked });
    return begin(tx, task, `[Your folder: ${asked || "the first workspace"}, in place.]`);
  }
  // A task that was sent back goes on from its last changes. Those that the owner already has are checkpointed anew.
  const listed = place === "in_place" ? (inCheckout ? "stack" : "drop") : inCheckout ? "drop" : "keep";
  const earlier = folder.changes === null ? "keep" : listed;
  const job = await runScript(tx, task, {
    summary: "Prepare the task's folder",
    text: scriptNamed("prepare"),
    folder: asked,
    given: { place, owners: outsiders ? "" : "yes", branch: branchOf(folder), earlier },
  });
  await awaitChore(tx, "prepare", job);
}

export async function afterPreparing(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  if (task.endedAt !== null) return;
  const said = saidBy(job);
  const kind = z.enum(FOLDER_KINDS).safeParse(said.one("kind")).data;
  const complaint = complaintOrGap(job);
  if (complaint || !kind) {
    const cause = `folder couldn't be prepared. ${complaint ?? "Its machine gave an answer that makes no sense."}`;
    if (folder.kind !== "plain" || [folder.path, task.folder].includes(folder.asked))
      return finishTask(tx, task, "failed", `Its ${cause}`);
    await changeFolder(tx, task.id, { asked: folder.path });
    return begin(tx, task, `[That ${cause}\nYour folder is still ${folder.path}.]`);
  }

  if (folder.kind && folder.kind !== "plain" && kind !== folder.kind) {
    const cause = `${folder.origin} is no longer a repository, or the machine's profile has become read-only`;
    return finishTask(tx, task, "failed", `It can't go on where it was: ${cause}.`);
  }

  const [path, origin, top] = [said.one("path"), said.one("origin"), said.one("top")];
  const holder = kind === "in_place" && (await holderOf(tx.db, task.machineId, origin));
  if (holder) {
    await changeFolder(tx, task.id, { state: "waiting", origin });
    return announce(tx, task.threadId, `"${task.title}" waits for "${holder.title}", which works in ${origin}.`);
  }
  await changeFolder(tx, task.id, { kind, path, origin, top, inCheckout: kind === "in_place" ? 1 : 0 });
  const place = placeInWords(await getFolder(tx.db, task.id), said);
  const notice = [`[Your folder: ${path}, ${place}]`, ...rulesAndSkills(said)].join("\n\n");
  await begin(tx, task, notice);
}

function placeInWords(folder: Folder, said: ReturnType<typeof saidBy>): string {
  const repositories = said.all("repository").join(", ");
  switch (folder.kind) {
    case "clone":
      return [
        `in your own clone of ${folder.origin}, on branch ${branchOf(folder)}. The original is read-only.`,
        said.one("uncommitted") && "The owner's uncommitted changes are here too: don't commit them unasked.",
        said.one("dependencies") && "So is node_modules.",
        "The owner reviews your changes and applies them. Files that git ignores aren't kept.",
      ]
        .filter(Boolean)
        .join(" ");
    case "scratch":
      return "a scratch one. The workspaces are read-only.";
    default:
      return repositories
        ? `in place. Before you change one of its repositories, use checkout {folder} for a clone of your own: ${repositories}.`
        : "in place.";
  }
}

async function begin(tx: Tx, task: Task, notice: string): Promise<void> {
  const noticeSeq = await append(tx, task.id, { kind: "input", source: "notice", text: notice }, "waking");
  await changeFolder(tx, task.id, { state: "ready", notice, noticeSeq });
  if (presetOf(task).command) await handOver(tx, task);
  else await setSessionState(tx, task.id, "active");
}

/** Moves a task from a folder that holds repositories into a clone of one. Its Worker sleeps until that is ready. */
export async function moveToClone(tx: Tx, taskId: string, name: string): Promise<void> {
  const { kind, path } = await getFolder(tx.db, taskId);
  if (kind !== "plain") throw new Rejection("conflict", "Your folder is settled. Other repositories need other tasks.");
  const asked = /^[/~]/.test(name) ? name : `${path}/${name}`;
  await changeFolder(tx, taskId, { asked, state: "unprepared" });
  await setSessionState(tx, taskId, "paused");
}
