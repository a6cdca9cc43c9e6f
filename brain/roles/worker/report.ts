import { z } from "zod";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { readLog } from "../../sessions/sessions.ts";
import { Rejection } from "../../store/rejection.ts";
import { awaitedJobsOf } from "../../tasks/awaited-jobs.ts";
import { askOwner, changeTask, finishTask, getTask } from "../../tasks/tasks.ts";

export const MAX_REPORT_LENGTH = 20_000;

export const report = defineTool({
  name: "report",
  description: "Tell the owner. question waits for their answer; done and failed end the task.",
  args: {
    status: z.enum(["progress", "question", "done", "failed"]),
    text: z.string().trim().min(1).max(MAX_REPORT_LENGTH),
  },
  async run(turn, { status, text }) {
    const { tx, session } = turn;
    const task = await getTask(tx.db, session);
    if (status === "progress") {
      await changeTask(tx, task, { note: text });
      return { result: "Noted.", wake: false };
    }
    await refuseIfPremature(turn, status);
    if (status === "question") await askOwner(tx, task, text);
    else await finishTask(tx, task, status, text);
    return { result: status === "question" ? "Asked. The answer will come as a message." : "Reported.", wake: false };
  },
});

/** An instruction that came during the model call must not be lost, and a result must not be claimed unseen. */
async function refuseIfPremature({ tx, session, read, reply }: Turn, status: string): Promise<void> {
  const unread = await readLog(tx.db, session, read);
  if (unread.some((event) => event.kind === "input" && event.source === "steer")) {
    throw new Rejection("conflict", "Not reported: a new message has come. Take it into account, then report.");
  }
  if (status === "question") return;
  const jobs = await awaitedJobsOf(tx.db, session);
  if (jobs.some(({ replySeq, kind }) => replySeq === reply || kind === "write" || kind === "edit")) {
    throw new Rejection(
      "conflict",
      "Not reported: you haven't seen how your last calls turned out. Wait for their results, then report.",
    );
  }
}
