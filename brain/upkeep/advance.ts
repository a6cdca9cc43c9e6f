import { sendAttachments } from "../calls/attachments.ts";
import { restingTaskIds } from "../calls/awaited-jobs.ts";
import { tendFolders } from "../folders/tend.ts";
import { fullMachines, MAX_OPEN_JOBS_PER_MACHINE } from "../machines/jobs.ts";
import { getMachine, infoOf } from "../machines/machines.ts";
import type { Db, Tx } from "../store/store.ts";
import { announceWait, changeTask, finishTask, getTask, openTasks } from "../tasks/tasks.ts";
import { endWaits, waitingTasks } from "../tasks/waits.ts";
import { awaitingOnlyThreads } from "../triggers/subscriptions.ts";
import { announcePolicyWaits } from "./policy-wait.ts";

/** A restart or a blink of the network isn't worth a notice. */
const QUIET_OFFLINE_MS = 10_000;

/**
 * Moves tasks as their machines come and go, and starts queued ones, oldest first, while fewer than `limit` are working.
 * A task that waits takes no place, and one that has started never queues again. Those that work ahead go last, one at
 * a time, and take no place from the others.
 */
export async function advanceTasks(tx: Tx, limit: number): Promise<void> {
  const rows = await openTasks(tx.db)
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .innerJoin("folders", "folders.taskId", "tasks.id")
    .select(["sessions.state as sessionState", "folders.state as folderState", "needsUpgrade", "policyProblem"])
    .select([
      "tasks.id",
      "tasks.state",
      "machineId",
      "startedAt",
      "waitAnnounced",
      "isAhead",
      "name",
      "linkId",
      "revokedAt",
      "presenceAt",
    ])
    .orderBy("isAhead")
    .orderBy("tasks.createdAt")
    .execute();
  const active = rows.filter(({ state }) => state === "queued" || state === "working" || state === "waiting_machine");
  // Those that an outage holds keep their places, or every queued task would start during it.
  const held = rows.filter(({ state, sessionState }) => state === "paused" && sessionState === "active");
  const idle = [...(await awaitingOnlyThreads(tx.db)), ...(await restingTaskIds(tx.db))];
  const isAway = ({ linkId, policyProblem, needsUpgrade, folderState }: (typeof rows)[number]) =>
    linkId === null || policyProblem !== null || (needsUpgrade === 1 && folderState !== "ready");
  const stalled = await stalledMachines(tx.db, new Set(active.map(({ machineId }) => machineId)));
  const begun = [
    ...held,
    ...active.filter(
      (row) => row.startedAt !== null && !isAway(row) && !stalled.has(row.machineId) && !idle.includes(row.id),
    ),
  ];
  let room = limit - begun.filter(({ isAhead }) => !isAhead).length;
  let isOneAhead = begun.some(({ isAhead }) => isAhead);

  for (const { id, name, revokedAt } of rows) {
    if (revokedAt !== null)
      await tx.attempt("end a task", async () =>
        finishTask(tx, await getTask(tx.db, id), "failed", `Its machine, ${name}, was revoked.`),
      );
  }
  const waits = active.some(({ startedAt }) => startedAt === null) ? await waitingTasks(tx) : undefined;
  for (const row of active) {
    const { id, machineId, state, startedAt, waitAnnounced, isAhead, name, linkId, revokedAt, presenceAt } = row;
    const wait = waits?.get(id);
    if (revokedAt !== null || wait === "failed") continue;
    const stall = isAway(row) || startedAt !== null ? undefined : stalled.get(machineId);
    const starts =
      !isAway(row) && !stall && startedAt === null && wait !== "waiting" && room > 0 && !(isAhead && isOneAhead);
    const next = isAway(row) || stall ? "waiting_machine" : starts || startedAt !== null ? "working" : "queued";
    const isNews = !waitAnnounced && (stall || (linkId === null && tx.now - presenceAt >= QUIET_OFFLINE_MS));
    if (next === state && !starts && !isNews) continue;
    const moved = await tx.attempt("advance a task", async () => {
      if (starts && wait) await endWaits(tx, await getTask(tx.db, id));
      if (next !== state || starts)
        await changeTask(tx, await getTask(tx.db, id), { state: next, ...(starts && { startedAt: tx.now }) });
      if (isNews) await announceWait(tx, await getTask(tx.db, id), name, stall);
    });
    if (!moved || !starts) continue;
    if (isAhead) isOneAhead = true;
    else room--;
    await sendAttachments(tx);
    await tendFolders(tx);
  }
  await announcePolicyWaits(tx);
}

/** Those that would start no job now, each with why. Their tasks must not keep the places that others could use. */
async function stalledMachines(db: Db, ids: Set<string>): Promise<Map<string, string>> {
  const stalled = new Map<string, string>();
  for (const id of ids.size > 0 ? await fullMachines(db) : [])
    stalled.set(
      id,
      `already has ${MAX_OPEN_JOBS_PER_MACHINE} jobs waiting or running. It goes on by itself when some have ended.`,
    );
  for (const id of ids) {
    if (infoOf(await getMachine(db, id)).paused)
      stalled.set(id, "is paused. It goes on after `farhand-daemon resume` there.");
  }
  return stalled;
}
