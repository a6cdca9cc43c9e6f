import { dayIn } from "../../../common/zoned-time.ts";
import { awaitedJobsOf, OPEN_CALLS } from "../../calls/open-calls.ts";
import { programsOf } from "../../calls/programs/lifetime.ts";
import type { RemoteServers } from "../../calls/results/errands.ts";
import type { SearchSettings } from "../../calls/web/search-settings.ts";
import { itemsWanted } from "../../loop/lists.ts";
import type { Role } from "../../loop/role.ts";
import { infoOf } from "../../machines/machines.ts";
import { factOfNotes, NOTE_LINES } from "../../memory/notes.ts";
import { parseIndex, SAVED_INDEX } from "../../plugins/plugins.ts";
import { SAVED_ZONE, zoneOfSaved } from "../../store/time-zone.ts";
import { getFolder } from "../../tasks/folder-record.ts";
import { type NamedPreset, WORKER_TOOLS } from "../../tasks/presets.ts";
import { getTask, holdTask, instructionsOf, pauseTask, releaseTask } from "../../tasks/tasks.ts";
import { announce } from "../../threads/notices.ts";
import { isPrivate } from "../../threads/routers.ts";
import { recallTool } from "../recall.ts";
import { edit } from "./edit.ts";
import { input } from "./input.ts";
import { keepGoing } from "./keep-going.ts";
import { limitsFact } from "./limits-fact.ts";
import { serversFact } from "./mcp.ts";
import { output } from "./output.ts";
import { skillsFact } from "./plugins.ts";
import { promptFor } from "./prompt.ts";
import { read } from "./read.ts";
import { report } from "./report.ts";
import { runTool } from "./run.ts";
import { start } from "./start.ts";
import { stop } from "./stop.ts";
import { useTool } from "./use.ts";
import { write } from "./write.ts";

/** A Worker has these only if its preset lists them. The first two are otherwise behind `use`. */
const ON_REQUEST = ["output", "input", "run"];

const recall = recallTool("Search your own log by words, or read an event from an offset.");

interface WorkerOptions {
  maxSteps: number;
  /** In place of the built-in prompt. */
  prompt?: string;
  preset?: Partial<NamedPreset>;
  remote?: RemoteServers;
  search?: SearchSettings;
}

export function workerRole(engine: Pick<Role, "model" | "context">, options: WorkerOptions): Role {
  const { maxSteps, preset = {}, remote = new Map() } = options;
  const offered = WORKER_TOOLS.filter((name) => preset.tools?.includes(name) ?? !ON_REQUEST.includes(name));
  const plain = { start, stop, output, input, read, write, edit, recall };
  const own = offered.flatMap((name) => (name === "use" || name === "run" ? [] : plain[name]));
  const all = { ...plain, use: useTool(remote, own, { search: options.search, proposes: preset.name === "creator" }) };
  const tools = offered.flatMap((name) => (name === "run" ? [] : all[name]));
  return {
    prompt: [promptFor(offered, options.prompt), preset.prompt].filter(Boolean).join("\n\n"),
    tools: [...tools, ...(offered.includes("run") ? [runTool(tools)] : []), { ...report, isDirectOnly: true }],
    ...engine,

    async facts(db, session, now) {
      const task = await db
        .selectFrom("tasks")
        .innerJoin("threads", "threads.id", "tasks.threadId")
        .innerJoin("machines", "machines.id", "tasks.machineId")
        .select(["tasks.trust", "tasks.isAhead", "threads.router", "machines.linkId", "machines.info"])
        .select([
          SAVED_INDEX.as("plugins"),
          SAVED_ZONE.as("zone"),
          NOTE_LINES.all.as("allNotes"),
          NOTE_LINES.shared.as("sharedNotes"),
        ])
        .where("tasks.id", "=", session)
        .executeTakeFirstOrThrow();
      const machine = infoOf(task);
      const plugins = parseIndex(task.trust === "owner" ? task.plugins : "");
      return {
        date: `Today is ${dayIn(now, zoneOfSaved(task.zone))}`,
        machine: task.linkId ? "The machine is online" : "The machine is offline; jobs wait for it",
        limits: limitsFact(machine),
        ...(offered.includes("use") && {
          servers: serversFact(task, machine, remote, plugins),
          skills: skillsFact(plugins),
        }),
        // An outsider who began the task or shares its thread may get to read whatever the task is shown.
        notes: factOfNotes(task.trust === "owner" && isPrivate(task) ? task.allNotes : task.sharedNotes),
      };
    },

    async pinned(db, session, through) {
      const instructions = (await instructionsOf(db, session)).filter(({ seq }) => seq <= through);
      const jobs = (await awaitedJobsOf(db, session)).map(({ jobId, kind, summary, background }) => ({
        text: `${jobId}${background ? ", in the background" : ""}: ${kind} ${summary}`,
      }));
      const programs = (await programsOf(db, session)).map(({ id, replySeq }) => ({
        text: `${id}: the program of event ${replySeq}`,
      }));
      const { plan } = await getTask(db, session);
      const { notice, noticeSeq } = await getFolder(db, session);
      return [
        {
          title: "Where you work",
          entries: notice && noticeSeq && noticeSeq <= through ? [{ seq: noticeSeq, text: notice }] : [],
        },
        { title: "Your brief, word for word", entries: instructions.slice(0, 1) },
        {
          title: "Later instructions, word for word and oldest first. They override the brief",
          entries: instructions.slice(1),
        },
        { title: "Your plan", entries: plan ? [{ text: plan }] : [] },
        { title: "Your jobs that haven't ended. Don't start them again", entries: [...programs, ...jobs] },
      ];
    },

    isAnswer: (tool, { status }) => tool === "report" && status === "done",

    async wanted(db, session) {
      // A later instruction may have changed the number.
      const [brief, ...later] = await instructionsOf(db, session);
      return brief && later.length === 0 ? itemsWanted((await getTask(db, session)).brief, false) : undefined;
    },

    async afterTurn(turn, ending) {
      const { tx, session } = turn;
      const task = await tx.db
        .updateTable("tasks")
        .set((row) => ({ steps: row("steps", "+", 1) }))
        .where("id", "=", session)
        .where("endedAt", "is", null)
        .returningAll()
        .returning(OPEN_CALLS.as("openCalls"))
        .executeTakeFirst();
      if (!task) return;
      await keepGoing(turn, ending, task, task.openCalls > 0);
      if (task.steps < maxSteps) return;
      const latest = await getTask(tx.db, session);
      if (latest.endedAt === null)
        await pauseTask(tx, latest, `It has made ${maxSteps} model calls without finishing.`);
    },

    async onFailure(tx, session, { cause, final, claimTelling }) {
      const task = await getTask(tx.db, session);
      await (final ? pauseTask(tx, task, cause) : holdTask(tx, task, cause, await claimTelling()));
    },

    onRecovery: async (tx, session) => releaseTask(tx, await getTask(tx.db, session)),
    tell: async (tx, session, text) => announce(tx, (await getTask(tx.db, session)).threadId, text),
  };
}
