import { dirname } from "node:path";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";
import { takeReserve } from "../jobs/reserve.ts";
import { prune } from "../jobs/retention.ts";
import { removeSpool, spooledIds } from "../jobs/spool.ts";
import type { Runner } from "./runner.ts";

const AFTER_WORK_MS = 5000;
const WHEN_IDLE_MS = 60 * 60 * 1000;

/**
 * Prunes old jobs from the journal and the spool, and refills the journal's disk reserve. It runs at once, soon after
 * any work, and hourly.
 */
export function startHousekeeping(journal: Journal, spool: string, runner: Runner): void {
  const tidy = (unwanted: () => string[]) => {
    try {
      for (const id of unwanted()) removeSpool(spool, id);
    } catch (error) {
      log.warn(`Can't clear away old jobs: ${messageOf(error)}.`);
    }
    takeReserve(dirname(spool));
  };
  const pruned = () => prune(journal);
  // A crash in the middle of pruning, or a replaced journal, leaves spools that no record names.
  tidy(() => [...pruned(), ...spooledIds(spool).filter((id) => !journal.find(id))]);
  setInterval(tidy, WHEN_IDLE_MS, pruned).unref();

  let soon: NodeJS.Timeout | undefined;
  runner.on("changed", () => {
    if (soon) return;
    soon = setTimeout(() => {
      soon = undefined;
      tidy(pruned);
    }, AFTER_WORK_MS).unref();
  });
}
