import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { tryLock } from "../../common/lock.ts";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { keeperLock } from "../keeper/wire.ts";
import { waitFor } from "../processes/wait-for.ts";
import { endOrphans } from "../runner/orphans.ts";
import { openBooks } from "./machine-state.ts";

const REASON = "The owner paused this machine. New jobs wait until it is resumed there.";
const STOP_TIMEOUT_MS = 15_000;

export async function pause(): Promise<void> {
  const paths = statePaths();
  const { journal, audit } = openBooks(paths);
  const record = () => {
    const running = journal.inState(JobState.RUNNING);
    for (const { id } of running) journal.requestStop(id, REASON);
    return { isNews: journal.setPaused(true), running };
  };
  const { isNews, running } = journal.despiteFullDisk(() => journal.atomically(record));
  if (isNews) audit({ kind: "pause", event: "paused" });

  await requireJobsStopped(paths, journal, "This machine is paused");
  const stopped = running.length === 1 ? "1 running job was stopped" : `${running.length} running jobs were stopped`;
  console.log(`Paused. ${stopped}, and new ones wait until \`farhand-daemon resume\`.`);
}

export function resume(): void {
  const { journal, audit } = openBooks(statePaths());
  if (!journal.setPaused(false)) {
    console.log("This machine wasn't paused.");
    return;
  }
  audit({ kind: "pause", event: "resumed" });
  console.log(`Resumed. Jobs that were waiting, and now start: ${journal.count(JobState.ACCEPTED)}.`);
}

/** A living keeper finds stop requests in the journal by itself. A dead one may have left processes behind. */
function isDead(paths: StatePaths, keeperId: string): boolean {
  const lock = tryLock(keeperLock(paths, keeperId));
  if (lock.held) lock.release();
  return lock.held;
}

/** Waits for the jobs that were asked to stop. On timeout, the error starts with `standing`, the machine's state. */
export async function requireJobsStopped(paths: StatePaths, journal: Journal, standing: string): Promise<void> {
  const stopping = () => journal.inState(JobState.RUNNING).filter(({ stopReason }) => stopReason !== null);
  const keepers = new Set(stopping().flatMap(({ keeper }) => keeper ?? []));
  await Promise.all([...keepers].map((id) => isDead(paths, id) && endOrphans(journal, paths, id)));
  if (await waitFor(() => stopping().length === 0, STOP_TIMEOUT_MS)) return;
  throw new Problem(
    `${standing}, and these jobs haven't stopped yet: ${stopping()
      .map(({ id }) => id)
      .join(", ")}.`,
    `Their keeper goes on trying. Its log is ${paths.keeperLog}.`,
  );
}
