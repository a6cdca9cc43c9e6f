import { sendAttachments } from "../calls/attachments.ts";
import { tendFolders } from "../folders/tend.ts";
import type { Tx } from "../store/store.ts";
import { announceWait, changeTask, finishTask, getTask, openTasks } from "../tasks/tasks.ts";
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
  const listening = await awaitingOnlyThreads(tx.db);
  const isAway = ({ linkId, policyProblem, needsUpgrade, folderState }: (typeof rows)[number]) =>
    linkId === null || policyProblem !== null || (needsUpgrade === 1 && folderState !== "ready");
  const begun = [
    ...held,
    ...active.filter((row) => row.startedAt !== null && !isAway(row) && !listening.includes(row.id)),
  ];
  let room = limit - begun.filter(({ isAhead }) => !isAhead).length;
  let isOneAhead = begun.some(({ isAhead }) => isAhead);

  for (const { id, name, revokedAt } of rows) {
    if (revokedAt !== null)
      await finishTask(tx, await getTask(tx.db, id), "failed", `Its machine, ${name}, was revoked.`);
  }
  for (const row of active) {
    const { id, state, startedAt, waitAnnounced, isAhead, name, linkId, revokedAt, presenceAt } = row;
    if (revokedAt !== null) continue;
    const starts = !isAway(row) && startedAt === null && room > 0 && !(isAhead && isOneAhead);
    const next = isAway(row) ? "waiting_machine" : starts || startedAt !== null ? "working" : "queued";
    if (next !== state)
      await changeTask(tx, await getTask(tx.db, id), { state: next, ...(starts && { startedAt: tx.now }) });
    if (starts) {
      if (isAhead) isOneAhead = true;
      else room--;
      await sendAttachments(tx);
      await tendFolders(tx);
    }
    if (linkId === null && !waitAnnounced && tx.now - presenceAt >= QUIET_OFFLINE_MS) {
      await announceWait(tx, await getTask(tx.db, id), name);
    }
  }
  await announcePolicyWaits(tx);
}
