import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { listMachines, type Machine, machineNamed } from "../../machines/machines.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import type { Preset } from "../../tasks/presets.ts";
import { createTask } from "../../tasks/tasks.ts";
import { originOf, threadInReach } from "./origin.ts";

export const delegateTool = (presets: Map<string, Preset>) =>
  defineTool({
    name: "delegate",
    description: "Give a task to a new Worker. Its report comes as a later message.",
    advances: true,
    args: {
      title: z.string().trim().min(1).max(200).describe("A few words."),
      brief: z.string().trim().min(1).max(100_000),
      machine: z.string().optional().describe("May be left out when there is only one."),
      folder: z.string().max(4096).optional().describe("The project: a path, or a folder's name in a workspace."),
      place: z.enum(["in_place", "scratch"]).optional().describe("Left out: a clone. in_place only if the owner asks."),
      preset: z.string().optional(),
      thread: z.string().optional(),
      ahead: z.boolean().optional(),
    },
    async run(turn, { title, brief, folder = "", place, preset: name = "standard", ahead, ...named }) {
      const { tx } = turn;
      const chosen = presets.get(name);
      if (!chosen)
        throw new Rejection("invalid", `There is no such preset. Use one of ${[...presets.keys()].join(", ")}.`);
      const preset = { ...chosen, name };
      const machine = named.machine ? await machineNamed(tx.db, named.machine) : await onlyMachine(tx.db);
      const threadId = await threadInReach(turn, named.thread);
      const task = await createTask(
        tx,
        { title, brief, folder, threadId, machine, place, preset, isAhead: ahead },
        await originOf(turn, threadId),
      );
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
