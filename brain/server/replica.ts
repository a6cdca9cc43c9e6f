/** All that differs between a brain that is alone on SQLite and a replica on PostgreSQL. */
import type { RoleOf } from "../loop/role.ts";
import { startScheduler } from "../loop/scheduler.ts";
import type { Term } from "../machines/link.ts";
import { ALONE } from "../machines/relayed-fetches.ts";
import type { Values } from "../settings/definitions.ts";
import { PROCESS_ID } from "../store/hints.ts";
import type { Pump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";

export type Running = Pick<Pump, "stop">;

interface Replica extends Running {
  term(): Term | undefined;
  isLeader(): boolean;
  startSteps(roleOf: RoleOf): Promise<Running>;
}

const stopAll = (parts: Running[]) => Promise.all(parts.map((part) => part.stop())).then(() => {});

/** `lead` starts the work that only one brain may do at a time. */
export async function joinAsReplica(
  store: Store,
  values: Values,
  hasModel: boolean,
  lead: () => Running[],
): Promise<Replica> {
  const url = values.database_url;
  if (!url) {
    const [term, leading] = [{ id: ALONE, ended: new AbortController().signal }, lead()];
    return {
      term: () => term,
      isLeader: () => true,
      startSteps: async (roleOf) => startScheduler(store, roleOf, ["router", "worker"]),
      stop: () => stopAll(leading),
    };
  }
  const { joinReplicas } = await import("../replicas/membership.ts");
  const membership = await joinReplicas(store, { url, hasModel }, () => {
    const leading = lead();
    return () => stopAll(leading);
  });
  return {
    ...membership,
    isLeader: () => membership.members()[0] === PROCESS_ID,
    async startSteps(roleOf) {
      const { startStepQueue } = await import("../replicas/step-queue.ts");
      return startStepQueue(store, { url, callsAtOnce: values["model.calls_at_once"], roleOf, membership });
    },
  };
}
