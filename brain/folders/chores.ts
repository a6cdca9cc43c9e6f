/** Chores are the jobs that tend a task's folder: shell scripts that no model writes, run like any other command. */
import { readFileSync } from "node:fs";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { shellWord } from "../../common/shell-word.ts";
import { createJob, type Job } from "../machines/jobs.ts";
import { storedPieces } from "../machines/output.ts";
import type { Tx } from "../store/store.ts";
import type { Chore } from "../store/tables.ts";
import { changeFolder } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";

const TIMEOUT_SECONDS = 15 * 60;
const MAX_COMPLAINT_LENGTH = 1500;

interface Script {
  /** What the owner is shown in its place. */
  summary: string;
  text: string;
  folder: string;
  given?: Record<string, string>;
  reach?: Reach;
  profile?: string | undefined;
}

export const scriptNamed = (name: "common" | "prepare" | "changes" | "apply") =>
  readFileSync(new URL(`./scripts/${name}.sh`, import.meta.url), "utf8");

export function runScript(tx: Tx, task: Task, script: Script): Promise<Job> {
  const { summary, text, folder, given = {}, reach, profile } = script;
  const variables = Object.entries(given).map(([name, value]) => `${name}=${shellWord(value)}`);
  const line = [`# ${summary}`, ...variables, scriptNamed("common"), text].join("\n");
  return createJob(tx, {
    ...{ machineId: task.machineId, trust: task.trust, scope: task.id, folder, summary, profile, isChore: true },
    reach: reach ?? Reach.OWN_FOLDER,
    operation: { case: "command", value: { line, timeoutSeconds: TIMEOUT_SECONDS } },
  });
}

/** A folder has one chore at a time. */
export async function awaitChore(tx: Tx, chore: Chore, job: Job): Promise<Job> {
  await changeFolder(tx, job.scope, { chore, jobId: job.id });
  return job;
}

const printed = (job: Job) => Buffer.concat(storedPieces(job).map(({ data }) => data)).toString();

/** What a script said, in order. */
export function saidBy(job: Job) {
  const entries = [...printed(job).matchAll(/^@(\w+) ([\w+/=]*)$/gm)].map(([, key = "", value = ""]) => ({
    key,
    bytes: Buffer.from(value, "base64"),
  }));
  const all = (wanted: string) => entries.filter(({ key }) => key === wanted).map(({ bytes }) => bytes.toString());
  return { entries, all, one: (wanted: string) => all(wanted).at(-1) ?? "" };
}

/** Nothing if the chore was done. */
export function complaintOf(job: Job): string | undefined {
  if (job.state === "exited" && job.exitCode === 0) return undefined;
  const remarks = printed(job)
    .replace(/^@\w+ .*\n/gm, "")
    .trim()
    .slice(-MAX_COMPLAINT_LENGTH);
  return [remarks, job.reason].filter(Boolean).join("\n") || `Its job ${job.id} ended as ${job.state}.`;
}

/** For a chore whose words are acted on. A full disk or a power cut can lose them and leave its exit code. */
export function complaintOrGap(job: Job): string | undefined {
  const isWhole = saidBy(job).one("end") !== "";
  return complaintOf(job) ?? (isWhole ? undefined : job.reason || `The output of its job ${job.id} is incomplete.`);
}
