import { forgetOldKeys } from "../../api/idempotency.ts";
import { type OpenSource, startSource } from "../../connectors/sources.ts";
import { forgetSettledApprovals } from "../../machines/approvals.ts";
import { expireUnofferedJobs } from "../../machines/jobs.ts";
import { forgetOldFetches } from "../../machines/relayed-fetches.ts";
import { POLICY, textInForce } from "../../memory/tuning.ts";
import type { RemoteServers } from "../../roles/worker/mcp.ts";
import { pruneFeed } from "../../store/feed.ts";
import { type Pump, startPump } from "../../store/pump.ts";
import { type Store, type Tx, takeHints } from "../../store/store.ts";
import { advanceTasks } from "../../tasks/advance.ts";
import { tellWorkers } from "../../tasks/awaited-jobs.ts";
import { tendFolders } from "../../tasks/folders/tend.ts";
import { startErrands } from "../../tasks/results/errands.ts";
import { prune, pruneIgnored } from "../../tasks/retention.ts";
import { endVainWaits } from "../../tasks/subscribing.ts";
import { offerCandidates } from "../../triggers/candidates.ts";
import { deliverDirectPosts } from "../../triggers/delivery.ts";
import { fireTimers } from "../../triggers/timers.ts";
import { watchWatchdog } from "../../watchdog/silence.ts";
import type { Values } from "../settings/definitions.ts";

interface Parts {
  remote: RemoteServers;
  sources: OpenSource[];
}

/** Everything that the brain does unasked and with no model. Of several replicas, one does it. */
export function startPumps(store: Store, values: Values, { remote, sources }: Parts): Pick<Pump, "stop">[] {
  const everyMs = 1000;
  const transacting = (work: (tx: Tx) => Promise<void>) => () => store.transact(work);
  return [
    startPump(store, {
      name: "advance tasks",
      hint: "tasks",
      everyMs,
      work: transacting((tx) => advanceTasks(tx, values["tasks.at_once"])),
    }),
    startPump(store, {
      name: "tell Workers of their jobs",
      hint: "awaited-jobs",
      everyMs,
      work: transacting(tellWorkers),
    }),
    startPump(store, { name: "tend folders", hint: "awaited-jobs", everyMs, work: transacting(tendFolders) }),
    startErrands(store, remote),
    startPump(store, { name: "expire old rows", everyMs: 60_000, work: transacting(expire) }),
    startPump(store, {
      name: "prune",
      hint: "prune",
      everyMs: 60 * 60_000,
      work: transacting(async (tx) => {
        if (await prune(tx, { logs: values["retention.log_days"], history: values["retention.history_days"] }))
          tx.hint("prune");
      }),
    }),
    startPump(store, { name: "post to the owner", hint: "outbox", everyMs, work: () => deliverDirectPosts(store) }),
    startPump(store, {
      name: "take up what time has brought",
      everyMs,
      work: transacting(async (tx) => {
        await fireTimers(tx);
        await endVainWaits(tx);
        await offerCandidates(tx, await textInForce(tx.db, POLICY), values["triggers.batch_seconds"] * 1000);
      }),
    }),
    startPump(store, { name: "hear from the Watchdog", everyMs, work: () => takeHints(store) }),
    startPump(store, { name: "watch the Watchdog", everyMs, work: watchWatchdog(store) }),
    ...sources.map((source) => startSource(store, source)),
  ];
}

async function expire(tx: Tx): Promise<void> {
  await expireUnofferedJobs(tx);
  await forgetSettledApprovals(tx);
  await forgetOldKeys(tx);
  await pruneIgnored(tx);
  await forgetOldFetches(tx);
  await pruneFeed(tx.db);
}
