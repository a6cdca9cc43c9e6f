import { dayIn } from "../../../common/zoned-time.ts";
import { awaitedJobsOf } from "../../calls/open-calls.ts";
import type { RemoteServers } from "../../calls/results/errands.ts";
import { itemsWanted } from "../../loop/lists.ts";
import type { Role } from "../../loop/role.ts";
import { getMachine, infoOf } from "../../machines/machines.ts";
import { notesFact } from "../../memory/notes.ts";
import { ownersZone } from "../../store/time-zone.ts";
import { getFolder } from "../../tasks/folder-record.ts";
import { type Preset, WORKER_TOOLS } from "../../tasks/presets.ts";
import { getTask, holdTask, instructionsOf, pauseTask, releaseTask } from "../../tasks/tasks.ts";
import { announce } from "../../threads/notices.ts";
import { isPrivate } from "../../threads/routers.ts";
import { getThread } from "../../threads/threads.ts";
import { recallTool } from "../recall.ts";
import { edit } from "./edit.ts";
import { input } from "./input.ts";
import { keepGoing } from "./keep-going.ts";
import { limitsFact } from "./limits-fact.ts";
import { serversFact } from "./mcp.ts";
import { output } from "./output.ts";
import { promptFor } from "./prompt.ts";
import { read } from "./read.ts";
import { report } from "./report.ts";
import { start } from "./start.ts";
import { stop } from "./stop.ts";
import { useTool } from "./use.ts";
import { write } from "./write.ts";

/** Unless a preset lists them. */
const BEHIND_USE = ["output", "input"];

const recall = recallTool("Search your own log by words, or read an event from an offset.");

interface WorkerOptions {
  maxSteps: number;
  /** In place of the built-in prompt. */
  prompt?: string;
  preset?: Preset;
  remote?: RemoteServers;
}

export function workerRole(engine: Pick<Role, "model" | "context">, options: WorkerOptions): Role {
  const { maxSteps, preset = {}, remote = new Map() } = options;
  const offered = WORKER_TOOLS.filter((name) => preset.tools?.includes(name) ?? !BEHIND_USE.includes(name));
  const plain = { start, stop, output, input, read, write, edit, recall };
  const own = offered.flatMap((name) => (name === "use" ? [] : plain[name]));
  const all = { ...plain, use: useTool(remote, own) };
  return {
    prompt: [promptFor(offered, options.prompt), preset.prompt].filter(Boolean).join("\n\n"),
    tools: [...offered.map((name) => all[name]), report],
    ...engine,

    async facts(db, session, now) {
      const { machineId, trust, threadId } = await getTask(db, session);
      const thread = await getThread(db, threadId);
      const machine = await getMachine(db, machineId);
      return {
        date: `Today is ${dayIn(now, await ownersZone(db))}`,
        machine: machine.linkId ? "The machine is online" : "The machine is offline; jobs wait for it",
        limits: limitsFact(infoOf(machine)),
        ...(offered.includes("use") && { servers: await serversFact(db, session, remote) }),
        // What a task is shown, the outsider who began it or shares its thread may get to read.
        notes: await notesFact(db, trust === "owner" && isPrivate(thread) ? "all" : "shared"),
      };
    },

    async pinned(db, session, through) {
      const instructions = (await instructionsOf(db, session)).filter(({ seq }) => seq <= through);
      const jobs = (await awaitedJobsOf(db, session)).map(({ jobId, kind, summary, background }) => ({
        text: `${jobId}${background ? ", in the background" : ""}: ${kind} ${summary}`,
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
        { title: "Your jobs that haven't ended. Don't start them again", entries: jobs },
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
      await keepGoing(turn, ending);
      const task = await getTask(tx.db, session);
      if (task.endedAt !== null) return;
      await tx.db
        .updateTable("tasks")
        .set({ steps: task.steps + 1 })
        .where("id", "=", session)
        .execute();
      if (task.steps + 1 >= maxSteps)
        await pauseTask(tx, task, `It has made ${maxSteps} model calls without finishing.`);
    },

    async onFailure(tx, session, { cause, final, claimTelling }) {
      const task = await getTask(tx.db, session);
      await (final ? pauseTask(tx, task, cause) : holdTask(tx, task, cause, await claimTelling()));
    },

    onRecovery: async (tx, session) => releaseTask(tx, await getTask(tx.db, session)),
    tell: async (tx, session, text) => announce(tx, (await getTask(tx.db, session)).threadId, text),
  };
}
