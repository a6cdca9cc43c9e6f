import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { listedName } from "../../machines/names.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import type { Preset } from "../../tasks/presets.ts";
import { createTask, instruct, type Origin } from "../../tasks/tasks.ts";
import { findingsOf } from "./findings.ts";
import { originOf, threadInReach, visibleTask } from "./origin.ts";
import { placeOf } from "./projects.ts";

export const delegateTool = (presets: Map<string, Preset>) =>
  defineTool({
    name: "delegate",
    description: "Give a task to a new Worker.",
    advances: true,
    args: {
      title: z.string().trim().min(1).max(200).describe("A few words."),
      brief: z.string().trim().min(1).max(100_000),
      machine: z.string().optional().describe("Not needed if only one has the project."),
      folder: z.string().max(4096).optional().describe("A project's name, or a path."),
      place: z.enum(["in_place", "scratch"]).optional().describe("Left out: a clone. in_place only if the owner asks."),
      findings: z.string().optional().describe("An earlier task's id, to give the Worker its report."),
      follow: z.boolean().optional().describe("If you must act on its result, as for a next step."),
      preset: z.string().optional(),
      thread: z.string().optional(),
      ahead: z.boolean().optional(),
    },
    async run(turn, { title, brief, place, preset: name = "standard", ahead, follow, ...named }) {
      const { tx } = turn;
      const chosen = presets.get(name);
      if (!chosen)
        throw new Rejection("invalid", `There is no such preset. Use one of ${[...presets.keys()].join(", ")}.`);
      const preset = { ...chosen, name };
      const threadId = await threadInReach(turn, named.thread);
      const origin = await originOf(turn, threadId);
      const owners = await ownersChoice(tx.db, origin);
      const asked = named.folder || owners?.folder || "";
      const { machine, folder } = await placeOf(tx.db, named.machine || owners?.machine, asked);
      const next = { threadId, trust: ahead ? "outsider" : origin.trust } as const;
      const findings = named.findings
        ? await findingsOf(tx.db, await visibleTask(turn, named.findings), next)
        : undefined;
      const task = await createTask(
        tx,
        { title, brief, folder, threadId, machine, place, preset, isAhead: ahead, routerFollows: follow ? 1 : 0 },
        { ...origin, trust: findings?.trust ?? origin.trust },
      );
      if (findings) await instruct(tx, task.id, "brief", findings.text);
      const wait = machine.linkId ? "" : " That is offline, so the task waits.";
      const where = folder === asked ? "" : `, in ${listedName(folder)}`;
      return { result: `Created ${task.id} on ${machine.name}${where}.${wait}`, wake: false };
    },
  });

/** The folder that the owner sent with the message, unless the messages behind the task name different ones. */
async function ownersChoice(db: Db, { triggerIds }: Origin) {
  if (triggerIds.length === 0) return undefined;
  const chosen = db.selectFrom("triggers").select(["folder", "machine"]).distinct().where("id", "in", triggerIds);
  const [only, ...others] = await chosen.where("folder", "is not", null).execute();
  return others.length === 0 ? only : undefined;
}
