import { forgetOldKeys } from "../../api/idempotency.ts";
import { startScheduler } from "../../loop/scheduler.ts";
import { forgetSettledApprovals } from "../../machines/approvals.ts";
import { expireUnofferedJobs } from "../../machines/jobs.ts";
import { withRetries } from "../../models/gate.ts";
import type { ModelSettings } from "../../models/model.ts";
import { createModel } from "../../models/provider.ts";
import { routerRole } from "../../roles/router/router.ts";
import { workerRole } from "../../roles/worker/worker.ts";
import { pruneFeed } from "../../store/feed.ts";
import { type Pump, startPump } from "../../store/pump.ts";
import type { Store, Tx } from "../../store/store.ts";
import type { RoleName } from "../../store/tables.ts";
import { advanceTasks } from "../../tasks/advance.ts";
import { tellWorkers } from "../../tasks/awaited-jobs.ts";
import { retryInbox } from "../../triggers/inbox.ts";
import { deliverPosts, directChannel } from "../../triggers/outbox.ts";
import type { Values } from "../settings/definitions.ts";

const CHANNELS = [directChannel];

/** Everything that the brain does unasked. With no models, sessions wait and the rest goes on. */
export async function startPumps(
  store: Store,
  values: Values,
  models: Record<RoleName, ModelSettings> | undefined,
): Promise<Pump[]> {
  const everyMs = 1000;
  const transacting = (work: (tx: Tx) => Promise<void>) => () => store.transact(work);
  const pumps = [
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
    startPump(store, { name: "expire old rows", everyMs: 60_000, work: transacting(expire) }),
    ...CHANNELS.map((channel) =>
      startPump(store, {
        name: `post to ${channel.name}`,
        hint: "outbox",
        everyMs,
        work: () => deliverPosts(store, channel),
      }),
    ),
  ];
  if (!models) return pumps;

  await store.transact(retryInbox);
  const router = routerRole(withRetries(createModel(models.router)));
  const worker = workerRole(withRetries(createModel(models.worker)), values["tasks.max_steps"]);
  return [...pumps, startScheduler(store, { router, worker })];
}

async function expire(tx: Tx): Promise<void> {
  await expireUnofferedJobs(tx);
  await forgetSettledApprovals(tx);
  await forgetOldKeys(tx);
  await pruneFeed(tx.db);
}
