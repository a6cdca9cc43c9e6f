import type { RemoteAgents } from "../calls/a2a/agents.ts";
import { startRemoteTasks } from "../calls/a2a/pump.ts";
import { startPrograms } from "../calls/programs/pump.ts";
import type { RemoteServers } from "../calls/results/errands.ts";
import type { SearchEngine } from "../calls/web/search-settings.ts";
import { type OpenSource, startSource } from "../connectors/sources.ts";
import type { RoleOf } from "../loop/role.ts";
import type { Values } from "../settings/definitions.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import { startUpkeep } from "../upkeep/pumps.ts";
import { watchWatchdog } from "../watchdog/silence.ts";

interface Parts {
  remote: RemoteServers;
  agents: RemoteAgents;
  search: SearchEngine | undefined;
  sources: OpenSource[];
  roleOf: RoleOf;
  sendPushes(): Promise<void>;
}

/** Starts the brain's background work that needs no model. Of several replicas, only the leader runs it. */
export function startPumps(
  store: Store,
  values: Values,
  { remote, agents, search, sources, sendPushes, roleOf }: Parts,
): Pick<Pump, "stop">[] {
  return [
    ...startUpkeep(store, {
      tasksAtOnce: values["tasks.at_once"],
      retentionDays: { logs: values["retention.log_days"], history: values["retention.history_days"] },
      batchSeconds: values["triggers.batch_seconds"],
      remote,
      search,
    }),
    startPrograms(store, roleOf),
    startRemoteTasks(store, agents),
    startPump(store, { name: "watch the Watchdog", everyMs: 1000, work: watchWatchdog(store) }),
    startPump(store, { name: "send notifications", everyMs: 1000, work: sendPushes }),
    ...sources.map((source) => startSource(store, source)),
  ];
}
