import { z } from "zod";
import { literal } from "../../../common/literal.ts";
import { holdReport, TOLD_OF_WAIT } from "../../calls/held-report.ts";
import { type AwaitedJob, awaitedJobsOf, errandsOf } from "../../calls/open-calls.ts";
import { defineTool, type Outcome, type Turn } from "../../loop/tool.ts";
import { getMachine, infoOf } from "../../machines/machines.ts";
import { type CallRef, isSteer } from "../../sessions/events.ts";
import { readLog } from "../../sessions/log.ts";
import { Rejection } from "../../store/rejection.ts";
import { getFolder } from "../../tasks/folder-record.ts";
import { MAX_SERVING_MINUTES, roomForServers, serversOf } from "../../tasks/servers.ts";
import { askOwner, finishTask, getTask, noteProgress, type Task } from "../../tasks/tasks.ts";
import { MAX_PROPOSED_LENGTH, proposeNote } from "./project-note.ts";

export const MAX_REPORT_LENGTH = 100_000;
const STATUSES = ["progress", "waiting", "question", "done", "failed"] as const;

export const report = defineTool({
  name: "report",
  description:
    "progress leaves a note, or answers a message. waiting tells the owner, and sleeps while a background job runs. question waits for the owner. done and failed end the task.",
  last: true,
  args: {
    status: z.enum(STATUSES),
    text: z.string().trim().min(1).max(MAX_REPORT_LENGTH),
    plan: z.string().trim().max(2000).optional().describe("For longer work: your checklist, which the owner sees."),
    serve: z
      .number()
      .min(0)
      .max(MAX_SERVING_MINUTES)
      .optional()
      .describe("With done: minutes to leave servers up for the owner."),
    note: z
      .string()
      .trim()
      .max(MAX_PROPOSED_LENGTH)
      .optional()
      .describe("Rarely: a hard-won fact for later tasks here."),
  },
  async run(turn, { status, text: given, plan, note, serve = 0 }, call) {
    const { tx, session, unseen } = turn;
    const text = unseen && !given.includes(unseen) ? `${given}\n\n${unseen}` : given;
    if (plan !== undefined)
      await tx.db
        .updateTable("tasks")
        .set({ plan: plan || null })
        .where("id", "=", session)
        .execute();
    const task = await getTask(tx.db, session);
    const outcome = await deliver(turn, task, {
      status,
      text,
      call,
      serveMinutes: status === "done" && !task.isAhead ? Math.ceil(serve) : 0,
    });
    if (note) await proposeNote(tx, task, (await getFolder(tx.db, session)).asked, note);
    return outcome;
  },
});

interface Report {
  status: (typeof STATUSES)[number];
  text: string;
  call: CallRef;
  serveMinutes: number;
}

async function deliver(turn: Turn, task: Task, { status, text, call, serveMinutes }: Report): Promise<Outcome> {
  const { tx, session, since, read, reply } = turn;
  const events = await readLog(tx.db, session, since);
  const steered = events.some((event) => event.seq <= read && isSteer(event));
  if (status === "progress") {
    await noteProgress(tx, task, text, steered);
    return { result: "Noted.", wake: false };
  }
  // An instruction that came during the model call must not be lost.
  if (events.some((event) => event.seq > read && isSteer(event))) {
    throw new Rejection("conflict", "Not reported: a new message has come. Take it into account, then report.");
  }
  if (status === "question") {
    await askOwner(tx, task, text);
    return { result: "Asked. The answer will come as a message.", wake: false };
  }
  const jobs = await awaitedJobsOf(tx.db, session);
  if (status === "waiting" && !jobs.some(({ kind, stopping }) => kind === "command" && !stopping))
    throw new Rejection("conflict", "Not reported: no job of yours is running. Report done, or ask a question.");

  if (serveMinutes > 0 && !infoOf(await getMachine(tx.db, task.machineId)).servesPorts)
    throw new Rejection("conflict", "Not reported: the machine's daemon is too old for previews. Leave serve out.");
  if (serveMinutes > 0 && (await serversOf(tx.db, session)).length === 0)
    throw new Rejection("conflict", "Not reported: no background job is running. Start one, or leave serve out.");
  if (serveMinutes > 0 && (await roomForServers(tx, task)).places === 0)
    throw new Rejection("conflict", "Not reported: the machine has no room for another server. Leave serve out.");

  const unfinished = jobs.filter(({ background, stopping }) => !background && !stopping);
  const errands = await errandsOf(tx.db, session);
  const isUnread = events.some(({ seq, kind }) => seq > read && seq < reply && (kind === "input" || kind === "result"));
  const onlyDelivers = (job: AwaitedJob) => job.replySeq === reply && isDelivery(job);
  if (unfinished.length > 0 && unfinished.every(onlyDelivers) && errands.length === 0 && !isUnread) {
    // The end of a job that it has stopped would otherwise count as news.
    for (const { jobId } of jobs.filter(({ stopping }) => stopping))
      await tx.db.deleteFrom("awaitedJobs").where("jobId", "=", jobId).execute();
    await holdReport(tx, session, { call, status, text, serveMinutes });
    return { pending: "Not reported yet: it waits for this turn's other calls." };
  }
  if (status === "waiting") {
    if (isUnread) throw unseenCalls("Read what follows");
    await noteProgress(tx, task, text, true);
    return { result: TOLD_OF_WAIT, wake: false, rests: true };
  }
  if (status === "done") {
    if (errands.some(({ isProgram, replySeq }) => !steered || !isProgram || replySeq === reply))
      throw new Rejection(
        "conflict",
        "Not reported: an MCP server has yet to answer, or a program is still running. Call nothing to wait, or stop the program.",
      );
    // A Worker must see its calls' results before it reports success. If it has just been told to wrap up, it needn't
    // wait for its commands.
    const blocking = unfinished.filter(({ kind, replySeq }) => !steered || kind !== "command" || replySeq === reply);
    if (isUnread) throw unseenCalls("Read what follows");
    if (blocking.length > 0)
      throw unseenCalls(`Call nothing to wait, or stop ${blocking.map(({ jobId }) => jobId).join(", ")}`);
  }
  const cutShort = unfinished.map(
    ({ summary }) => `\n(Its end stopped a job whose result it had not seen: ${literal(summary)})`,
  );
  if (errands.some(({ isProgram }) => isProgram))
    cutShort.push("\n(Its end stopped a program whose result it had not seen.)");
  await finishTask(tx, task, status, text + cutShort.join(""), { isRaw: cutShort.length > 0, serveMinutes });
  return { result: "Reported.", wake: false };
}

/** Whether the job is a write, an edit or a file for the owner. Its success tells the Worker nothing new. */
const isDelivery = ({ kind, reader }: AwaitedJob) =>
  kind === "write" || kind === "edit" || JSON.parse(reader ?? "{}").as === "file";

const unseenCalls = (advice: string) =>
  new Rejection("conflict", `Not reported: you haven't seen how your last calls turned out. ${advice}, then report.`);
