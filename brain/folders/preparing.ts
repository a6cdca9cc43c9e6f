/** Prepares a task's folder: everything from the task's start until its Worker is told where it works. */

import { FOLDER_KINDS } from "../../common/api/states.ts";
import { Prepare_Checkpoint, type Prepared, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { literal, literalLines, quoted } from "../../common/literal.ts";
import { handOver } from "../calls/handover.ts";
import { commandEndText } from "../calls/job-text.ts";
import { createJob, type Job } from "../machines/jobs.ts";
import { getMachine, hasTaskFolders } from "../machines/machines.ts";
import { append, setSessionState } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import {
  branchOf,
  changeFolder,
  type Folder,
  getFolder,
  holderOf,
  inPlaceOf,
  isThrowaway,
  profileOf,
  reachInClone,
} from "../tasks/folder-record.ts";
import { peersNotice } from "../tasks/peers.ts";
import { hasUse, isHandedOver } from "../tasks/presets.ts";
import { stopServers } from "../tasks/servers.ts";
import { finishTask, type Task } from "../tasks/tasks.ts";
import { announce } from "../threads/notices.ts";
import { awaitChore, complaintOf, resultOf, startFolderJob, succeeded, WIRE_KINDS } from "./folder-jobs.ts";
import { inheritanceNotes, lackOfInheritance, sourcesOf, takenLayers } from "./inheritance.ts";
import { folderNotice } from "./notice.ts";

const SETUP_SECONDS = 30 * 60;

export async function prepare(tx: Tx, task: Task, folder: Folder): Promise<void> {
  const { place, asked, outsiders } = folder;
  if (!hasTaskFolders(await getMachine(tx.db, task.machineId))) {
    if (outsiders || place === "scratch")
      return finishTask(tx, task, "failed", "It needs a folder of its own, and its machine hasn't said what it runs.");
    await changeFolder(tx, task.id, { kind: "plain", path: asked, inPlace: null });
    return begin(tx, task, `[Your folder: ${asked || "the first workspace"}, in place.]`);
  }
  // An outsider's task can write anywhere in a scratch folder, so the folder program must have no access to a workspace
  // while it reads one.
  const staysInScratch = folder.kind === "scratch" && task.trust !== "owner";
  // A removed folder has no notice. It is created again in the same way as at first, and has no files to read.
  const startsInScratch = staysInScratch && folder.notice !== null;
  const wanted = WIRE_KINDS[staysInScratch ? "scratch" : place === "own" ? "clone" : place];
  const inPlace = { isDefaultFolder: asked === "", withoutUndo: inPlaceOf(folder)?.withoutUndo ?? false };
  const checkout = getsOwnersNews(task, folder) ? folder.origin : "";
  const value = {
    ...{
      wanted,
      committedOnly: getsCommittedOnly(task, folder),
      branch: branchOf(folder),
      checkpoint: checkpointFor(folder),
    },
    ...{ inPlace, checkout, round: folder.noticeSeq ?? 0 },
    earlier: folder.clone ? [] : (await sourcesOf(tx.db, task.id)).map(({ id }) => id),
    takenLayers: await takenLayers(tx.db, task.id),
  };
  // A clone that is complete is prepared from inside, because the original may have moved.
  const start = {
    folder: folder.clone || startsInScratch ? folder.top : asked,
    reach: (folder.clone && !checkout) || startsInScratch ? Reach.OWN_FOLDER_ONLY : Reach.OWN_FOLDER,
  };
  const job = { ...start, summary: "Prepare the task's folder", work: { case: "prepare", value } } as const;
  await awaitChore(tx, "prepare", await startFolderJob(tx, task, job));
}

/** Whether the task sees only committed work. An outsider may have written to the owner's task before it started. */
const getsCommittedOnly = ({ trust }: Task, { outsiders, kind, place }: Folder) =>
  outsiders === 1 || (trust !== "owner" && !kind && place !== "in_place");

/**
 * Whether a reused clone is updated from the owner's checkout. An outsider must not get the owner's uncommitted work.
 */
const getsOwnersNews = ({ trust }: Task, { clone, outsiders, inCheckout }: Folder) =>
  clone !== null && (outsiders ? !inCheckout : trust === "owner");

/**
 * A task that was sent back continues from its last changes. If the owner already has them, it gets a new checkpoint.
 */
function checkpointFor({ state, changes, place, kind, inCheckout }: Folder): Prepare_Checkpoint {
  // While this task waited, another task was changing the checkout.
  if (changes === null) return state === "waiting" ? Prepare_Checkpoint.RENEW : Prepare_Checkpoint.UNSPECIFIED;
  if (place === "in_place" || kind === "plain") return inCheckout ? Prepare_Checkpoint.STACK : Prepare_Checkpoint.RENEW;
  return inCheckout ? Prepare_Checkpoint.RENEW : Prepare_Checkpoint.UNSPECIFIED;
}

export async function afterPreparing(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  const prepared = resultOf(PreparedSchema, job);
  if (task.endedAt !== null) {
    // The clone has the task's settings back, and must be sealed again.
    if (prepared && folder.kind === "clone") await changeFolder(tx, task.id, { state: "ready", inCheckout: 0 });
    return;
  }
  const kind = FOLDER_KINDS.find((name) => WIRE_KINDS[name] === prepared?.kind);
  if (!prepared || !kind) {
    const cause = `folder couldn't be prepared.\n${literalLines(complaintOf(job))}`;
    if (!inPlaceOf(folder)?.isMoving) return finishTask(tx, task, "failed", `Its ${cause}`);
    await changeFolder(tx, task.id, { asked: folder.kind === "plain" ? folder.path : folder.top, inPlace: "{}" });
    return begin(tx, task, `[That ${cause}\nYour folder is still ${folder.path}.]`);
  }

  if (folder.kind && folder.kind !== "plain" && kind !== folder.kind) {
    const cause = `${literal(folder.origin)} is no longer a repository, or the machine's profile has become read-only`;
    return finishTask(tx, task, "failed", `It can't go on where it was: ${cause}.`);
  }

  const lack = folder.clone ? undefined : await lackOfInheritance(tx.db, task, prepared);
  if (lack) return finishTask(tx, task, "failed", lack);

  const { path, origin, top, linked } = prepared;
  // A task that only moves to a subfolder already holds the checkout.
  const isNarrowing = folder.kind === "in_place" && inPlaceOf(folder)?.isMoving;
  const holder = kind === "in_place" && !isNarrowing && (await holderOf(tx.db, task.machineId, origin));
  if (holder) {
    // A holder that has ended keeps the checkout only because its servers still run.
    await stopServers(tx, holder.id);
    await changeFolder(tx, task.id, { state: "waiting", origin });
    return announce(
      tx,
      task.threadId,
      `${quoted(task.title)} waits for ${quoted(holder.title)}, which works in ${literal(origin)}.`,
    );
  }
  const clone = kind === "clone" && !folder.clone && { clone: JSON.stringify({ original: origin, readable: linked }) };
  // The owner may have named a new place for a checkout that has moved.
  const place = folder.clone || folder.kind === "scratch" ? {} : { kind, path, origin, top, ...clone };
  await changeFolder(tx, task.id, {
    ...place,
    ...(isNarrowing && { asked: top }),
    inCheckout: kind === "in_place" || prepared.inPlace ? 1 : 0,
    inPlace: prepared.inPlace ? "{}" : null,
  });
  const notes = [...(folder.clone ? [] : await inheritanceNotes(tx.db, task, prepared)), ...prepared.notes];
  const notice = folderNotice(
    folder,
    { ...prepared, notes },
    {
      isThrowaway: isThrowaway(task, await getFolder(tx.db, task.id)),
      isCommittedOnly: getsCommittedOnly(task, folder),
      readsWorkspaces: task.trust === "owner",
      hasUse: hasUse(task),
    },
  );
  if (prepared.setup && folder.kind !== "clone") return startSetup(tx, task, prepared, notice);
  await begin(tx, task, notice);
}

/** Runs the project's setup script. It is an ordinary command, so it runs at most once. */
async function startSetup(tx: Tx, task: Task, { setup }: Prepared, notice: string): Promise<void> {
  await changeFolder(tx, task.id, { notice });
  const folder = await getFolder(tx.db, task.id);
  const { id: scope, machineId, trust } = task;
  const job = await createJob(tx, {
    ...{ scope, machineId, trust, profile: profileOf(task, folder), summary: ".farhand/setup", isChore: true },
    ...reachInClone(task, folder),
    folder: "",
    operation: { case: "command", value: { line: setup, timeoutSeconds: SETUP_SECONDS } },
  });
  await awaitChore(tx, "setup", job);
}

export async function afterSetup(tx: Tx, task: Task, folder: Folder, job: Job): Promise<void> {
  if (task.endedAt !== null) return changeFolder(tx, task.id, { state: "ready" });
  const failure = succeeded(job)
    ? ""
    : `[The project's setup script failed, so your folder may not be ready.]\n${commandEndText(job)}`;
  await begin(tx, task, `${folder.notice}\n\n${failure || "[The project's .farhand/setup has run.]"}`, failure);
}

/** Tells the Worker about its folder and starts it. If another agent does the task, it is told only the `warning`. */
async function begin(tx: Tx, task: Task, place: string, warning = ""): Promise<void> {
  const notice = [place, await peersNotice(tx.db, task)].filter(Boolean).join("\n\n");
  const noticeSeq = await append(tx, task.id, { kind: "input", source: "notice", text: notice }, "waking");
  await changeFolder(tx, task.id, { state: "ready", notice, noticeSeq });
  if (isHandedOver(task)) await handOver(tx, task, warning);
  else await setSessionState(tx, task.id, "active");
}
