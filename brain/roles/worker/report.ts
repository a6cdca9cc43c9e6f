import { z } from "zod";
import { literal } from "../../../common/literal.ts";
import { type AwaitedJob, awaitedJobsOf, errandsOf } from "../../calls/awaited-jobs.ts";
import { defineTool, type Turn } from "../../loop/tool.ts";
import type { Logged } from "../../sessions/events.ts";
import { readLog } from "../../sessions/log.ts";
import { Rejection } from "../../store/rejection.ts";
import { askOwner, finishTask, getTask, noteProgress } from "../../tasks/tasks.ts";

export const MAX_REPORT_LENGTH = 100_000;

export const report = defineTool({
  name: "report",
  description:
    "progress leaves a note, or answers a message. question waits for the owner. done and failed end the task.",
  args: {
    status: z.enum(["progress", "question", "done", "failed"]),
    text: z.string().trim().min(1).max(MAX_REPORT_LENGTH),
    plan: z.string().trim().max(2000).optional().describe("For longer work: your checklist, which the owner sees."),
  },
  async run(turn, { status, text: given, plan }) {
    const { tx, session, since, read, unseen } = turn;
    const text = unseen && !given.includes(unseen) ? `${given}\n\n${unseen}` : given;
    if (plan !== undefined)
      await tx.db
        .updateTable("tasks")
        .set({ plan: plan || null })
        .where("id", "=", session)
        .execute();
    const task = await getTask(tx.db, session);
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
    const unfinished = (await awaitedJobsOf(tx.db, session)).filter(
      ({ background, stopping }) => !background && !stopping,
    );
    if (status === "done" && (await errandsOf(tx.db, session)).length > 0)
      throw new Rejection("conflict", "Not reported: an MCP server has yet to answer. Call nothing to wait.");
    if (status === "done") refuseIfUnseen(turn, events, unfinished, steered);
    const cutShort = unfinished.map(
      ({ summary }) => `\n(Its end stopped a job whose result it had not seen: ${literal(summary)})`,
    );
    await finishTask(tx, task, status, text + cutShort.join(""), { isRaw: cutShort.length > 0 });
    return { result: "Reported.", wake: false };
  },
});

const isSteer = (event: Logged) => event.kind === "input" && event.source === "steer";

/** Success is never claimed unseen, though a Worker that has just been told to wrap up needn't wait for its commands. */
function refuseIfUnseen({ read, reply }: Turn, events: Logged[], unfinished: AwaitedJob[], steered: boolean): void {
  const unread = events.some(({ seq, kind }) => seq > read && seq < reply && (kind === "input" || kind === "result"));
  const blocking = unfinished.filter(({ kind, replySeq }) => !steered || kind !== "command" || replySeq === reply);
  if (!unread && blocking.length === 0) return;
  const advice = unread
    ? "Read what follows"
    : `Call nothing to wait, or stop ${blocking.map(({ jobId }) => jobId).join(", ")}`;
  throw new Rejection(
    "conflict",
    `Not reported: you haven't seen how your last calls turned out. ${advice}, then report.`,
  );
}
