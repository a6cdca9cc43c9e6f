/**
 * Runs the final autorun check for the jobs of a keeper that was killed. Its arguments are Farhand's home and the jobs'
 * records. For each job it prints a line of JSON, with the job's id and the notes for its `reason`.
 */
import { lstatSync } from "node:fs";
import { statePaths } from "../jobs/state-folder.ts";
import { onDisk } from "../policy/raw-path.ts";
import { removeSync } from "../processes/remove.ts";
import { AutorunAuthors } from "./autorun-author.ts";
import { AutorunWatch } from "./autorun-report.ts";
import { enforceGuards } from "./guards.ts";
import { JobActivity } from "./job-activity.ts";
import { Survey } from "./view/survey.ts";
import { readRecord } from "./watch-record.ts";

async function check(file: string, survey: Survey): Promise<void> {
  const { job, endedBy } = readRecord(file);
  const authors = new AutorunAuthors(job.line, new JobActivity());
  const isLater = (path: string) => (lstatSync(onDisk(path), { throwIfNoEntry: false })?.ctimeMs ?? 0) > endedBy;
  const ofGuards = enforceGuards(job.view);
  const watch = new AutorunWatch(job, {
    stampsNow: async () => survey.autorunFor(job.request),
    authorOf: (path) => (isLater(path) ? "owner" : authors.of(path)),
  });
  const notes = [...ofGuards, ...(await watch.finish())];
  console.log(JSON.stringify([job.id, notes.join(" ")]));
}

async function checkAll([home, ...files]: string[]): Promise<void> {
  const survey = new Survey(statePaths(home));
  for (const file of files) {
    // A power cut may have left a record half written.
    await check(file, survey).catch((error) => console.error(error));
    removeSync(file, { force: true });
  }
}

void checkAll(process.argv.slice(2));
