import { type Pump, startPump, startSideBySide } from "../../store/pump.ts";
import type { Store } from "../../store/store.ts";
import { openRemoteTasks } from "../../tasks/remote-tasks.ts";
import type { RemoteAgents } from "./agents.ts";

const AT_ONCE = 8;
const name = "follow other agents' tasks";

/** With no agent listed, it runs only at the start, to end the tasks of those that were. */
export function startRemoteTasks(store: Store, agents: RemoteAgents): Pump {
  const work = async ({ id, agent }: { id: string; agent: string }, stop: AbortSignal) =>
    (await import("./follow.ts")).follow(store, agents.get(agent), id, stop);
  if (agents.size > 0) {
    const due = () => openRemoteTasks(store.db).where("dueAt", "<=", store.now()).orderBy("dueAt").execute();
    return startSideBySide(store, { name, hint: "remote-tasks", atOnce: AT_ONCE, due, work });
  }
  return startPump(store, {
    name,
    hint: "remote-tasks",
    async work() {
      for (const task of await openRemoteTasks(store.db).execute()) await work(task, new AbortController().signal);
    },
  });
}
