/** Reads the output of the agents on this replica's machines. A follower holds nothing that the rows and the spool don't. */
import { setMaxListeners } from "node:events";
import type { OutputChunk } from "../../../common/gen/farhand/v1/link_pb.ts";
import { log } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { sleepUnless } from "../../../common/time.ts";
import { getJob } from "../../machines/jobs.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import { nextHint } from "../../store/next-hint.ts";
import type { Store } from "../../store/store.ts";
import { advanceRun, type Heard } from "./advance.ts";
import { Lines } from "./lines.ts";
import { type Run, runs } from "./run.ts";

/** For time limits, and for a hint that was lost. */
const LOOK_MS = 10_000;
/** An agent prints a message for each word that it writes. This gathers them into fewer transactions. */
const GATHER_MS = 100;
/** A link has few fetches. The followers beyond this many don't hold one open, and ask each second instead. */
const MAX_HELD_FETCHES = 24;
const POLL_MS = 1000;

export function createFollowers(store: Store, fetchers: Map<string, Fetcher>) {
  const following = new Map<string, { machineId: string; finished: Promise<void> }>();
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  return {
    /** Does nothing if the task is being followed, or if its machine isn't linked to this replica. */
    follow(taskId: string, machineId: string): void {
      const fetcher = fetchers.get(machineId);
      if (!fetcher || following.has(taskId) || signal.aborted) return;
      const mayHold = [...following.values()].filter((one) => one.machineId === machineId).length < MAX_HELD_FETCHES;
      const finished = followRun(store, fetcher, { taskId, machineId, mayHold }, signal)
        .catch((error) => {
          log.error("Can't follow an agent", { task: taskId, cause: messageOf(error) });
          return sleepUnless(signal, LOOK_MS);
        })
        .finally(() => following.delete(taskId));
      following.set(taskId, { machineId, finished });
    },
    async stop(): Promise<void> {
      stopping.abort();
      await Promise.all([...following.values()].map(({ finished }) => finished));
    },
  };
}

/** Returns when the run is over or the link drops. The next sweep then starts a follower if one is needed. */
async function followRun(
  store: Store,
  fetcher: Fetcher,
  { taskId, machineId, mayHold }: { taskId: string; machineId: string; mayHold: boolean },
  signal: AbortSignal,
): Promise<void> {
  const row = await runs(store.db).where("taskId", "=", taskId).executeTakeFirst();
  if (!row) return;
  const { offset }: Run = JSON.parse(row.reader ?? "");
  const lines = new Lines(offset);
  let heard: Heard = { from: offset, to: offset, lines: [], isCaughtUp: false, isAll: false };
  let hinted: Promise<"hint"> | undefined;
  let fetching: Promise<OutputChunk | undefined> | undefined;

  while (!signal.aborted && !fetcher.dropped.aborted) {
    hinted ??= nextHint(store, `task:${taskId}`, LOOK_MS, signal).then(() => "hint");
    const job = await getJob(store.db, row.jobId);
    if (job.endedAt !== null && job.startedAt === null && job.outputSize === 0) heard.isAll = true;
    if (!(await store.transactOn(machineId, (tx) => advanceRun(tx, job.id, heard)))) return;
    heard = { ...heard, from: heard.to, lines: [] };

    if (!heard.isAll && (job.startedAt !== null || job.endedAt !== null))
      fetching ??= sleepUnless(signal, !heard.isCaughtUp ? 0 : mayHold ? GATHER_MS : POLL_MS)
        .then(() => fetcher.fetch(job.id, lines.next, mayHold))
        .catch(() => undefined);
    const chunk = await Promise.race(fetching ? [fetching, hinted] : [hinted]);
    if (chunk === "hint") {
      hinted = undefined;
      continue;
    }
    if (!chunk) return;
    fetching = undefined;
    const whole = chunk.gone ? [] : lines.push(Number(chunk.offset), chunk.data);
    const isCaughtUp = chunk.gone || lines.next >= chunk.size;
    heard = { ...heard, to: lines.settled, lines: whole, isCaughtUp, isAll: chunk.gone || (isCaughtUp && chunk.ended) };
  }
}
