/** Handing a task to another agent. `steer` and `cancel` come here for such a task's id. */
import { z } from "zod";
import { defineTool, type Outcome, type Turn } from "../../loop/tool.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import {
  cancelRemoteTask,
  createRemoteTask,
  findRemoteTask,
  linkRemoteTask,
  openRemoteTasks,
  writeToRemoteTask,
} from "../../tasks/remote-tasks.ts";
import { canSee, threadsServedBy } from "../../threads/routers.ts";
import { originOf, threadInReach } from "./origin.ts";

/** The owner's description of each agent, by name. The text of an agent's own card never reaches the model. */
export type ListedAgents = Record<string, { description?: string | undefined }>;

export const handOffTool = (agents: ListedAgents) =>
  defineTool({
    name: "hand_off",
    description: "Give a task to one of the other agents. steer and cancel work on it.",
    advances: true,
    args: {
      agent: z.string(),
      title: z.string().trim().min(1).max(200),
      brief: z.string().trim().min(1).max(100_000),
      thread: z.string().optional(),
    },
    async run(turn, { agent, title, brief, thread }) {
      const threadId = await threadInReach(turn, thread);
      const triggerIds = await ownersTriggers(turn, threadId);
      if (!Object.hasOwn(agents, agent))
        throw new Rejection("invalid", `There is no such agent. Use one of ${Object.keys(agents).join(", ")}.`);
      const id = await createRemoteTask(turn.tx, { agent, title, threadId }, brief, triggerIds);
      return { result: `Created ${id}. You will hear when ${agent} answers.`, wake: false };
    },
  });

export async function steerRemote(turn: Turn, id: string, text: string): Promise<Outcome> {
  const { task, triggerIds } = await ownersTask(turn, id);
  await writeToRemoteTask(turn.tx, task, text, triggerIds);
  return { result: "It is being sent.", wake: false };
}

export async function cancelRemote(turn: Turn, id: string): Promise<Outcome> {
  const { task, triggerIds } = await ownersTask(turn, id);
  await cancelRemoteTask(turn.tx, task);
  await linkRemoteTask(turn.tx, id, triggerIds);
  return { result: `${task.agent} is being asked to cancel it. The thread will be told whether it did.`, wake: false };
}

async function ownersTask(turn: Turn, id: string) {
  const task = await findRemoteTask(turn.tx.db, id);
  if (!task || !(await canSee(turn.tx.db, turn.session, task.threadId)))
    throw new Rejection("not_found", `There is no task "${id}".`);
  return { task, triggerIds: await ownersTriggers(turn, task.threadId) };
}

/**
 * Requires that the owner asked, because each request carries the owner's credentials. An agent's answer counts as an
 * outsider's, so it can't cause another request.
 */
async function ownersTriggers(turn: Turn, thread: string): Promise<string[]> {
  const { trust, triggerIds } = await originOf(turn, thread, { isSteering: true });
  if (trust === "owner") return triggerIds;
  throw new Rejection("forbidden", "Only the owner's own word can send anything to another agent.");
}

/** Only the owner's Router is told which agents there are. */
export async function agentsFact(db: Db, router: string, agents: ListedAgents): Promise<string> {
  const listed = Object.entries(agents).map(([name, { description }]) =>
    description ? `${name} (${description})` : name,
  );
  if (listed.length === 0) return "";
  const isShared = isSharedRouter(router);
  const open = await openRemoteTasks(db)
    .$if(isShared, (query) => query.where("threadId", "in", threadsServedBy(db, router)))
    .orderBy("id")
    .execute();
  const lines = open.map(({ id, title, agent, state }) => `${id} ${JSON.stringify(title)} with ${agent}, ${state}`);
  const tasks = `open tasks: ${lines.join("; ") || "none"}`;
  return isShared ? `Other agents' ${tasks}` : `Other agents: ${listed.join("; ")}. Their ${tasks}`;
}
