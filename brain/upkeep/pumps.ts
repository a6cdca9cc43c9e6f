import type { RemoteServers } from "../calls/results/errands.ts";
import { startErrands } from "../calls/results/errands.ts";
import type { SearchEngine } from "../calls/web/search-settings.ts";
import { endVainWaits } from "../intake/subscribing.ts";
import { forgetSettledApprovals } from "../machines/approvals.ts";
import { expireUnofferedJobs } from "../machines/jobs.ts";
import { forgetOldFetches } from "../machines/relayed-fetches.ts";
import { POLICY, textInForce } from "../memory/tuning.ts";
import { pruneFeed } from "../store/feed.ts";
import { forgetOldKeys } from "../store/idempotency.ts";
import { type Pump, startPump } from "../store/pump.ts";
import { type Store, type Tx, takeHints } from "../store/store.ts";
import { deliverDirectPosts } from "../threads/delivery.ts";
import { forgetUnclaimedAttachments } from "../triggers/attachments.ts";
import { offerCandidates } from "../triggers/candidates.ts";
import { fireTimers } from "../triggers/timers.ts";
import { advanceTasks } from "./advance.ts";
import { prune, pruneIgnored } from "./retention.ts";

interface Settings {
  tasksAtOnce: number;
  retentionDays: { logs: number; history: number };
  batchSeconds: number;
  remote: RemoteServers;
  search: SearchEngine | undefined;
}

/**
 * Starts the leader's background work on the rows, which needs no model. The work for each machine is in reconcile.ts.
 */
export function startUpkeep(
  store: Store,
  { tasksAtOnce, retentionDays, batchSeconds, remote, search }: Settings,
): Pick<Pump, "stop">[] {
  const everyMs = 1000;
  const transacting = (work: (tx: Tx) => Promise<void>) => () => store.transactIfDue(work);
  return [
    startPump(store, {
      name: "start tasks",
      hint: "tasks",
      everyMs,
      work: transacting((tx) => advanceTasks(tx, tasksAtOnce)),
    }),
    startErrands(store, remote, search),
    startPump(store, { name: "expire old rows", everyMs: 60_000, work: transacting(expire) }),
    startPump(store, {
      name: "prune",
      hint: "prune",
      everyMs: 60 * 60_000,
      work: transacting(async (tx) => {
        if (await prune(tx, retentionDays)) tx.hint("prune");
      }),
    }),
    startPump(store, { name: "post to the owner", hint: "outbox", everyMs, work: () => deliverDirectPosts(store) }),
    startPump(store, {
      name: "take up what time has brought",
      everyMs,
      work: transacting(async (tx) => {
        await fireTimers(tx);
        await tx.attempt("end waits on threads", () => endVainWaits(tx));
        await tx.attempt("offer candidates", async () =>
          offerCandidates(tx, await textInForce(tx.db, POLICY), batchSeconds * 1000),
        );
      }),
    }),
    startPump(store, { name: "hear from the Watchdog", everyMs, work: () => takeHints(store) }),
  ];
}

async function expire(tx: Tx): Promise<void> {
  const parts = [
    expireUnofferedJobs,
    forgetSettledApprovals,
    forgetOldKeys,
    pruneIgnored,
    forgetUnclaimedAttachments,
    forgetOldFetches,
    ({ db }: Tx) => pruneFeed(db),
  ];
  for (const part of parts) await tx.attempt("expire old rows", () => part(tx));
}
