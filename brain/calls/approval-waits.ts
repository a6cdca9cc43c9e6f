import { fromBinary } from "@bufbuild/protobuf";
import { howToAnswer } from "../../common/approval-advice.ts";
import { JobSchema } from "../../common/gen/farhand/v1/job_pb.ts";
import { HOST_NOT_APPROVED } from "../../common/limits.ts";
import { codeBlock, literal, quoted } from "../../common/literal.ts";
import { needsInWords } from "../../common/needs.ts";
import { withCutSaid } from "../../common/summary.ts";
import { needsOf, openApprovals, takesBrainsWord } from "../machines/approvals.ts";
import type { Job } from "../machines/jobs.ts";
import { passkeysOf } from "../machines/passkeys.ts";
import { append, getSession, isWoken } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Duty } from "../tasks/duty.ts";
import { cancelTask, changeTask, getTask, openTasks, pauseTask, type Task } from "../tasks/tasks.ts";
import { alertOwner } from "../threads/notices.ts";
import { errandsOf } from "./open-calls.ts";

/** How approvals and refusals affect a task. Nothing here calls a model. */

const MAX_REFUSED_TURNS_IN_A_ROW = 3;
const MAX_REFUSALS = 6;
/** How much of a command is shown. With more, a chat would get the rest of the notice only as a file. */
const SHOWN_CHARACTERS = 300;
/**
 * A machine holds a connection for two minutes while it asks for approval. A command that fails after this long is
 * assumed to have given up waiting.
 */
const GAVE_UP_MS = 100_000;
const ANSWERED = "[The owner has answered. A job that they refused is reported as denied.]";

/**
 * The approvals that Workers are waiting on. This includes a command that gave up waiting for its host. The Worker
 * isn't told that it ended, because it could only retry again and again.
 */
function blocking(db: Db) {
  return openApprovals(db)
    .innerJoin("awaitedJobs", "awaitedJobs.jobId", "jobs.id")
    .where((row) =>
      row.or([
        row("jobs.endedAt", "is", null),
        row.and([row("exitCode", "!=", 0), row(row("jobs.endedAt", "-", row.ref("askedAt")), ">=", GAVE_UP_MS)]),
      ]),
    );
}

export const blockedJobIds = (db: Db) => blocking(db).select("jobs.id");

/** Once the owner has answered, the task waits at most for its machine. */
const unanswered = (db: Db) => blocking(db).where("decision", "is", null);

const approvalsOfOpenTasks = (db: Db) =>
  openApprovals(db).innerJoin("tasks", "tasks.id", "jobs.scope").where("tasks.endedAt", "is", null);

/** Tells the owner of a task's approvals, and shows the task as waiting for as long as one blocks its Worker. */
export const followApprovals: Duty = {
  due: (db) => [
    approvalsOfOpenTasks(db)
      .select("tasks.id as taskId")
      .where((row) => row.or([row("announced", "=", 0), row("isAhead", "=", 1)])),
    unanswered(db).innerJoin("tasks", "tasks.id", "taskId").select("taskId").where("tasks.state", "=", "working"),
    openTasks(db)
      .select("id as taskId")
      .where("awaitsApproval", "=", 1)
      .where("id", "not in", unanswered(db).select("taskId")),
  ],
  async carryOut(tx, taskId) {
    const task = await getTask(tx.db, taskId);
    if (task.endedAt !== null) return;
    const asking = openApprovals(tx.db).select("approvals.id").where("jobs.scope", "=", taskId);
    if (task.isAhead && (await asking.executeTakeFirst()))
      return void (await tx.attempt("cancel a task", () => cancelTask(tx, task)));
    await announceFresh(tx, task);
    const wait = await unanswered(tx.db).select("needs").where("taskId", "=", taskId).executeTakeFirst();
    if (wait && task.state === "working") {
      const note = `Waiting for approval to ${needsInWords(needsOf(wait))}.`;
      await tx.attempt("hold a task", () => changeTask(tx, task, { state: "waiting_user", awaitsApproval: 1, note }));
    } else if (!wait && task.awaitsApproval)
      await tx.attempt("resume a task", async () => {
        const resumes = task.state === "waiting_user";
        await changeTask(tx, task, { awaitsApproval: 0, ...(resumes && { state: "working", note: null }) });
        if (resumes) await wakeIfNothingWill(tx, taskId);
      });
  },
};

/** A Worker that slept while a background job awaited approval must be woken, because no job is about to end. */
async function wakeIfNothingWill(tx: Tx, taskId: string): Promise<void> {
  const due = tx.db.selectFrom("awaitedJobs").select("jobId").where("taskId", "=", taskId).where("background", "=", 0);
  if ((await errandsOf(tx.db, taskId)).length > 0) return;
  if ((await due.executeTakeFirst()) || isWoken(await getSession(tx.db, taskId))) return;
  await append(tx, taskId, { kind: "input", source: "notice", text: ANSWERED }, "waking");
}

const approvalDetails = (db: Db) =>
  openApprovals(db)
    .selectAll("approvals")
    .select(["name as machine", "info", "summary", "spec", "jobs.kind as operation"]);
type Details = Awaited<ReturnType<ReturnType<typeof approvalDetails>["executeTakeFirstOrThrow"]>>;
/** Undefined for a job that the owner ran themselves. */
type Asker = Pick<Task, "title" | "trust"> | undefined;

/** Makes one post for all of a task's new approvals. It leaves out hosts that have already been announced. */
async function announceFresh(tx: Tx, task: Task): Promise<void> {
  const open = await approvalDetails(tx.db)
    .where("jobs.scope", "=", task.id)
    .orderBy("announced", "desc")
    .orderBy("askedAt")
    .execute();
  const told = new Set<string>();
  const lines: string[] = [];
  for (const row of open) {
    const key = row.kind === "host" ? row.needs : row.id;
    const isNews = !row.announced && !told.has(key);
    told.add(key);
    if (!row.announced) await tx.db.updateTable("approvals").set({ announced: 1 }).where("id", "=", row.id).execute();
    if (!isNews) continue;
    if (lines.length === 0) lines.push(headingOf(task, row));
    lines.push(...(await requestOf(tx.db, row)));
  }
  if (lines.length > 0) await tx.attempt("announce an approval", () => alertOwner(tx, task.threadId, lines.join("\n")));
}

/** A post about one approval, unless it has been answered. */
export async function describeApproval(db: Db, id: string, asker: Asker): Promise<string | undefined> {
  const row = await approvalDetails(db).where("approvals.id", "=", id).where("decision", "is", null).executeTakeFirst();
  return row && [headingOf(asker, row), ...(await requestOf(db, row))].join("\n");
}

function headingOf(asker: Asker, { machine }: Details): string {
  const whose = asker?.trust === "outsider" ? " That task rests on an outsider's word, not on yours." : "";
  return `${asker ? quoted(asker.title) : "A job"} needs your approval on ${machine}.${whose}`;
}

async function requestOf(db: Db, row: Details): Promise<string[]> {
  const relayable = takesBrainsWord(row);
  const passkey = row.challenge ? (await passkeysOf(db, row)).at(-1) : undefined;
  return [
    ...subjectOf(row),
    `That ${row.operation} asks to ${literal(needsInWords(needsOf(row)))}.`,
    howToAnswer({ ...row, relayable }),
    ...(relayable ? ["In a chat, the same words are enough."] : []),
    ...(passkey ? [`Or answer with your passkey: ${passkey.origin}/#/approvals/${row.id}`] : []),
  ];
}

/** Shows the command that will really run, even if code gave its job a different summary. */
function subjectOf({ spec, summary }: Pick<Job, "spec" | "summary">): string[] {
  const operation = spec && fromBinary(JobSchema, spec).operation;
  if (operation?.case !== "command") return [codeBlock(withCutSaid(summary))];
  const characters = [...operation.value.line];
  const block = codeBlock(characters.slice(0, SHOWN_CHARACTERS).join(""));
  if (characters.length <= SHOWN_CHARACTERS) return [block];
  return [`It is cut here, to the first ${SHOWN_CHARACTERS} of its ${characters.length} characters.`, block];
}

/**
 * Pauses a task that keeps being refused. A job that runs ends a streak, but only a message from the owner resets the
 * total.
 */
export async function countRefusal(tx: Tx, taskId: string, replySeq: number, job: Job): Promise<void> {
  const change = tx.db.updateTable("tasks").where("id", "=", taskId);
  if (job.state === "exited" && job.kind !== "read" && job.kind !== "output") {
    await change.set({ refusals: 0 }).where("refusals", ">", 0).execute();
  }
  const isDenied = job.state === "denied";
  if (!isDenied && !job.reason?.includes(HOST_NOT_APPROVED)) return;
  const task = await getTask(tx.db, taskId);
  const refusals = task.refusals + (isDenied && task.refusedSeq !== replySeq ? 1 : 0);
  const allRefusals = task.allRefusals + 1;
  await change.set({ refusals, allRefusals, ...(isDenied && { refusedSeq: replySeq }) }).execute();
  const isStreak = isDenied && refusals >= MAX_REFUSED_TURNS_IN_A_ROW;
  if ((!isStreak && allRefusals < MAX_REFUSALS) || (await getSession(tx.db, taskId)).state === "paused") return;
  const often = isStreak ? `${refusals} times in a row` : `${allRefusals} times`;
  await pauseTask(tx, task, `Its jobs were refused ${often}. The last time: ${literal(job.reason ?? "")}`);
}
