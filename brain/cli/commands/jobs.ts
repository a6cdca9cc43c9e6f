import { pipeline } from "node:stream/promises";
import { withQuery } from "../../../clients/typescript/client.ts";
import type { JobView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { findBrain } from "../client/connect.ts";
import { resolveFilter, resolveId } from "../client/resolve-id.ts";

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
  const client = findBrain();
  const task = await resolveFilter(client, "task", filter.task);
  printJobs(await client.list<JobView>(withQuery("/v1/jobs", { ...filter, task })), json);
}

export async function output(given: string | undefined): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "job", given);
  await pipeline((await client.stream(`/v1/jobs/${encodeURIComponent(id)}/output`)).body, process.stdout);
}

export async function stop(given: string | undefined): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "open-job", given);
  const job = await client.post<JobView>(`/v1/jobs/${encodeURIComponent(id)}/stop?wait=${STOP_WAIT_SECONDS}`);
  console.log(
    job.endedAt
      ? `${id} has ended: ${job.state}.`
      : `${job.machine} hasn't answered yet. ${id} is stopped as soon as it does.`,
  );
}
