import { pipeline } from "node:stream/promises";
import { withQuery } from "../../../clients/typescript/client.ts";
import type { JobView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { findBrain } from "../client/connect.ts";

/** The machine's grace period, and a little more. */
const STOP_WAIT_SECONDS = 12;

export function printJobs(items: JobView[], json: boolean | undefined): void {
  printListing(items, {
    json,
    empty: "No jobs yet.",
    columns: {
      ID: ({ id }) => id,
      MACHINE: ({ machine }) => machine,
      STATE: ({ state, stopping, exitCode }) => (stopping ? "stopping" : `${state} ${exitCode ?? ""}`),
      JOB: ({ kind, summary }) => (kind === "command" ? summary : `(${kind}) ${summary}`),
    },
  });
}

export async function jobs({
  json,
  ...filter
}: {
  json?: boolean;
  limit: string;
  machine?: string;
  task?: string;
}): Promise<void> {
  printJobs(await findBrain().list<JobView>(withQuery("/v1/jobs", filter)), json);
}

export async function output(id: string): Promise<void> {
  await pipeline(await findBrain().stream(`/v1/jobs/${encodeURIComponent(id)}/output`), process.stdout);
}

export async function stop(id: string): Promise<void> {
  const job = await findBrain().post<JobView>(`/v1/jobs/${encodeURIComponent(id)}/stop?wait=${STOP_WAIT_SECONDS}`);
  console.log(
    job.endedAt
      ? `${id} has ended: ${job.state}.`
      : `${job.machine} hasn't answered yet. ${id} is stopped as soon as it does.`,
  );
}
