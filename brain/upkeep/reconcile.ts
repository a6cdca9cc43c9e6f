/**
 * Carries out the duties of the tasks on the machines that are linked to this replica. The leader also handles offline
 * machines. A hint triggers a check of one task. A periodic sweep finds duties that became due with time, or whose hint
 * was lost.
 */
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { createFollowers } from "../calls/agents/followers.ts";
import { createCollector } from "../calls/results/collector.ts";
import type { Fetcher } from "../machines/output-fetcher.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import { openTasks } from "../tasks/tasks.ts";
import { carryOutDuties, createDutyFinder, type Due } from "./duties.ts";

const SWEEP_MS = 1000;
/** Tasks that share a transaction share one wait for the disk, but keep their machine's lock for longer. */
const TASKS_AT_ONCE = 20;
/** Hints beyond this many are dropped. The sweep finds their tasks. */
const MAX_HINTED = 2000;

interface Replica {
  /** The replica's current membership. The id of each link that the replica holds starts with this id. */
  term(): { id: string } | undefined;
  isLeader(): boolean;
}

export function startReconciling(store: Store, replica: Replica, fetchers: Map<string, Fetcher>): Pick<Pump, "stop"> {
  const find = createDutyFinder(store);
  const collector = createCollector(store, fetchers);
  const followers = createFollowers(store, fetchers);
  const machines = createMachineQueues(store);
  const hinted = { task: new Set<string>(), presence: new Set<string>() };

  const isOurs = (linkId: string | null) =>
    linkId === null ? replica.isLeader() : linkId.split(" ")[0] === replica.term()?.id;

  async function takeUp(machineId: string, due: Due): Promise<void> {
    if (due.duty === "collect") await collector.collect(due.taskId);
    else if (due.duty === "follow") followers.follow(due.taskId, machineId);
    else machines.add(machineId, due);
  }

  async function lookAt(taskId: string): Promise<void> {
    const task = await store.db
      .selectFrom("tasks")
      .innerJoin("machines", "machines.id", "machineId")
      .select(["machineId", "linkId"])
      .where("tasks.id", "=", taskId)
      .executeTakeFirst();
    if (!task || !isOurs(task.linkId)) return;
    for (const due of await find.ofTask(taskId)) await takeUp(task.machineId, due);
  }

  const following = startPump(store, {
    name: "follow changes to tasks",
    async work() {
      for (const machineId of takeAll(hinted.presence)) {
        const tasks = await openTasks(store.db).select("id").where("machineId", "=", machineId).execute();
        for (const { id } of tasks) hinted.task.add(id);
      }
      await Promise.all(takeAll(hinted.task).map(lookAt));
    },
  });
  const unlisten = (["task", "presence"] as const).map((kind) =>
    store.hints.listenToAll(kind, (id) => {
      if (hinted[kind].size < MAX_HINTED) hinted[kind].add(id);
      following.run();
    }),
  );
  const sweeping = startPump(store, {
    name: "look for tasks' duties",
    everyMs: SWEEP_MS,
    async work() {
      for (const due of await find.ofAll()) if (isOurs(due.linkId)) await takeUp(due.machineId, due);
    },
  });

  return {
    async stop() {
      for (const stop of unlisten) stop();
      await Promise.all([following.stop(), sweeping.stop()]);
      await Promise.all([machines.stop(), collector.stop(), followers.stop()]);
    },
  };
}

function takeAll(ids: Set<string>): string[] {
  const all = [...ids];
  ids.clear();
  return all;
}

/** Each machine's duties are carried out in transactions of their own, so a machine that is slow or fails delays no other. */
function createMachineQueues(store: Store) {
  /** The waiting duties, by machine and then by task. A machine with none has no entry. */
  const queues = new Map<string, { tasks: Map<string, Set<string>>; finished: Promise<void> }>();
  let isStopped = false;
  let lastFailure: string | undefined;

  async function drain(machineId: string, tasks: Map<string, Set<string>>): Promise<void> {
    do {
      // SQLite answers without yielding. Yield here, so that sockets are served and more duties can join the batch.
      await new Promise(setImmediate);
      const batch = [...tasks].slice(0, TASKS_AT_ONCE);
      for (const [taskId] of batch) tasks.delete(taskId);
      try {
        await store.transactOn(machineId, async (tx) => {
          for (const [taskId, duties] of batch) await carryOutDuties(tx, taskId, duties);
        });
        lastFailure = undefined;
      } catch (error) {
        // The next sweep finds these duties again.
        if (messageOf(error) !== lastFailure) log.error("Can't tend a machine's tasks", { cause: messageOf(error) });
        lastFailure = messageOf(error);
      }
    } while (tasks.size > 0 && !isStopped);
    queues.delete(machineId);
  }

  return {
    add(machineId: string, { taskId, duty }: Due): void {
      if (isStopped) return;
      const tasks = queues.get(machineId)?.tasks ?? new Map<string, Set<string>>();
      tasks.set(taskId, (tasks.get(taskId) ?? new Set<string>()).add(duty));
      if (!queues.has(machineId)) queues.set(machineId, { tasks, finished: drain(machineId, tasks) });
    },
    async stop(): Promise<void> {
      isStopped = true;
      await Promise.all([...queues.values()].map(({ finished }) => finished));
    },
  };
}
