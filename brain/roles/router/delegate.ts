import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { getMachine } from "../../machines/machines.ts";
import { listedName } from "../../machines/names.ts";
import { findPreset, passCommands } from "../../plugins/skills.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { passHandedFiles } from "../../tasks/attachments.ts";
import { getFolder } from "../../tasks/folder-record.ts";
import type { Preset } from "../../tasks/presets.ts";
import { createTask, instruct, type Origin, openTasks, type Task } from "../../tasks/tasks.ts";
import { waitForTasks } from "../../tasks/waits.ts";
import { threadsBeside } from "../../threads/routers.ts";
import { earlierTasks, MAX_EARLIER } from "./after.ts";
import { findingsOf } from "./findings.ts";
import { originOf, threadInReach, visibleTask } from "./origin.ts";
import { placeOf } from "./projects.ts";

/** Limits outsiders' open tasks, so that other audiences and the owner keep a share of the 1,000 that may be open. */
const MAX_OUTSIDERS_TASKS = { eachAudience: 200, all: 800 };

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
      after: z
        .array(z.string().max(200))
        .max(MAX_EARLIER)
        .optional()
        .describe(
          "Ids or titles of tasks to wait for, even of this turn. It starts with their reports, changes and sent files: to give it another machine's file, have a task there send it.",
        ),
      follow: z.boolean().optional().describe("If you must act on its result, as for a next step."),
      preset: z.string().optional(),
      thread: z.string().optional(),
      ahead: z.boolean().optional(),
    },
    async run(turn, { title, brief, place, preset: name = "standard", ahead, follow, after = [], ...named }) {
      const { tx } = turn;
      const chosen = presets.get(name) ?? (await findPreset(tx.db, name));
      if (!chosen)
        throw new Rejection("invalid", `There is no such preset. Use one of ${[...presets.keys()].join(", ")}.`);
      const preset = { ...chosen, name };
      const threadId = await threadInReach(turn, named.thread);
      const origin = await originOf(turn, threadId);
      const owners = await ownersChoice(tx.db, origin);
      const next = { threadId, trust: ahead ? "outsider" : origin.trust } as const;
      const earlier = await earlierTasks(turn, after, next);
      const usual = owners ?? (named.folder ? undefined : await placeOfEarlier(tx.db, earlier, named.machine));
      const asked = named.folder || usual?.folder || "";
      const { machine, folder } = await placeOf(tx.db, named.machine || usual?.machine, asked);
      const findings = named.findings
        ? await findingsOf(tx.db, await visibleTask(turn, named.findings), next)
        : undefined;
      const trust = findings?.trust ?? origin.trust;
      if ((trust !== "owner" || ahead) && (!presets.has(name) || name === "creator"))
        throw new Rejection("forbidden", `Only the owner's own tasks can have the preset ${name}.`);
      if (trust !== "owner") await requireRoomForOutsiders(tx.db, threadId);
      const task = await createTask(
        tx,
        {
          title,
          brief,
          folder,
          threadId,
          machine,
          place: place ?? (name === "creator" && !asked ? "scratch" : undefined),
          preset,
          isAhead: ahead,
          routerFollows: follow ? 1 : 0,
        },
        { ...origin, trust },
      );
      if (findings) await instruct(tx, task.id, "brief", findings.text);
      if (named.findings) await passHandedFiles(tx, task, trust, { column: "files.taskId", values: [named.findings] });
      await passCommands(tx, task, origin, brief);
      await waitForTasks(tx, task, earlier);
      const order = earlier.length > 0 ? ` It starts by itself after ${earlier.map(({ id }) => id).join(", ")}.` : "";
      const wait = machine.linkId ? order : `${order} ${order ? machine.name : "That"} is offline, so the task waits.`;
      const where = folder === asked ? "" : `, in ${listedName(folder)}`;
      return { result: `Created ${task.id} on ${machine.name}${where}.${wait}`, wake: false };
    },
  });

async function requireRoomForOutsiders(db: Db, thread: string): Promise<void> {
  const { here, all } = await openTasks(db)
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("threadId", "in", threadsBeside(db, thread)).as("here"),
      fn.countAll<number>().as("all"),
    ])
    .where("trust", "=", "outsider")
    .executeTakeFirstOrThrow();
  if (here >= MAX_OUTSIDERS_TASKS.eachAudience || all >= MAX_OUTSIDERS_TASKS.all)
    throw new Rejection("too_many", "Too many tasks are open already. Cancel some, or let them end.");
}

/** A task that names no folder works where the first task that it waits for does, unless it names another machine. */
async function placeOfEarlier(db: Db, [first]: Task[], machine: string | undefined) {
  if (!first) return undefined;
  const { name } = await getMachine(db, first.machineId);
  return machine && machine !== name ? undefined : { machine: name, folder: (await getFolder(db, first.id)).asked };
}

/** The folder that the owner sent with the message, unless the messages behind the task name different ones. */
async function ownersChoice(db: Db, { triggerIds }: Origin) {
  if (triggerIds.length === 0) return undefined;
  const chosen = db.selectFrom("triggers").select(["folder", "machine"]).distinct().where("id", "in", triggerIds);
  const [only, ...others] = await chosen.where("folder", "is not", null).execute();
  return others.length === 0 ? only : undefined;
}
