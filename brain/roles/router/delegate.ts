import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { listMachines, type Machine, machineNamed } from "../../machines/machines.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { createTask } from "../../tasks/tasks.ts";
import { originOf, threadFor } from "./origin.ts";

export const delegate = defineTool({
  name: "delegate",
  description: "Give a task to a new Worker. Its report comes as a later message.",
  advances: true,
  args: {
    title: z.string().trim().min(1).max(200).describe("A few words."),
    brief: z.string().trim().min(1).max(100_000),
    machine: z.string().optional().describe("May be left out when there is only one."),
    folder: z.string().max(4096).optional().describe("A path, or the name of a folder in a workspace."),
    thread: z.string().optional(),
  },
  async run(turn, { title, brief, folder = "", ...named }) {
    const { tx } = turn;
    const machine = named.machine ? await machineNamed(tx.db, named.machine) : await onlyMachine(tx.db);
    const threadId = await threadFor(turn, named.thread);
    const task = await createTask(tx, { title, brief, folder, threadId, machine }, await originOf(turn, threadId));
    const wait = machine.linkId ? "" : " That is offline, so the task waits.";
    return { result: `Created ${task.id} on ${machine.name}.${wait}`, wake: false };
  },
});

async function onlyMachine(db: Db): Promise<Machine> {
  const [only, ...others] = await listMachines(db);
  if (!only)
    throw new Rejection("not_found", "No machine is paired. The owner pairs one with `farhand machine invite`.");
  if (others.length === 0) return only;
  const names = [only, ...others].slice(0, 20).map(({ name }) => name);
  throw new Rejection("invalid", `Say which machine: ${names.join(", ")}. Ask the owner if it isn't clear.`);
}
