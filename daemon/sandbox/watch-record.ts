/** Saves what is needed to check a job's new files, in case its keeper is killed before it has checked them. */
import { mkdirSync, readFileSync, renameSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { deserialize, serialize } from "node:v8";
import { watchFileOf } from "../jobs/watch-file.ts";
import { removeSync } from "../processes/remove.ts";
import type { SurveyRequest } from "./view/survey.ts";
import type { View } from "./view/view.ts";

/** File timestamps lag the system's clock by up to one kernel tick. */
const FILE_CLOCK_LAG_MS = 10;
const TOUCH_EVERY_MS = 1000;
/** A busy keeper may be this late to touch its record. */
const MAX_LATE_MS = 5000;

export interface WatchedJob {
  id: string;
  line: string;
  cwd: string;
  view: View;
  request: SurveyRequest;
  /** Adjusted for the lag of file timestamps. */
  startedAt: number;
  /** The daemon's folder. */
  state: string;
  /** The scope's folder, for a job that works in place. */
  own: string | undefined;
  /** The new autorun files that are known to be the owner's. */
  owners: Set<string>;
}

/** For a job that starts now. */
export function watchedJob(job: Omit<WatchedJob, "startedAt" | "owners">): WatchedJob {
  const { workspaces, hidden } = job.request.policy;
  const startedAt = Date.now() - FILE_CLOCK_LAG_MS;
  const request = { ...job.request, policy: { workspaces, hidden }, since: startedAt };
  return { ...job, request, startedAt, owners: new Set() };
}

export class WatchRecord {
  #file: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  save(job: WatchedJob): void {
    const file = watchFileOf(job.state, job.id);
    this.#file = file;
    unlessFull(() => {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(`${file}.new`, serialize(job));
      renameSync(`${file}.new`, file);
    });
    this.#timer ??= setInterval(
      () => unlessFull(() => utimesSync(file, new Date(), new Date())),
      TOUCH_EVERY_MS,
    ).unref();
  }

  remove(): void {
    clearInterval(this.#timer);
    const file = this.#file;
    if (file) unlessFull(() => removeSync(file, { force: true }));
  }
}

function unlessFull(write: () => void): void {
  try {
    write();
  } catch {
    // Without a record, the job is still watched for as long as its keeper lives.
  }
}

/** The job had surely ended by `endedBy`. */
export function readRecord(file: string): { job: WatchedJob; endedBy: number } {
  return { job: deserialize(readFileSync(file)), endedBy: statSync(file).mtimeMs + MAX_LATE_MS };
}
