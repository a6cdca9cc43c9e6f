import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { withQuery } from "../../../clients/typescript/client.ts";
import type { FileView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { findBrain } from "../client/connect.ts";
import { resolveFilter, resolveId } from "../client/resolve-id.ts";

export async function files({ json, ...filter }: { json?: boolean; task?: string }): Promise<void> {
  const client = findBrain();
  const task = await resolveFilter(client, "task", filter.task);
  printListing(await client.list<FileView>(withQuery("/v1/files", { task })), {
    json,
    empty: "No task has handed you a file.",
    columns: {
      ID: ({ id }) => id,
      TASK: ({ task }) => task,
      BYTES: ({ size }) => String(size),
      NAME: ({ name }) => name,
    },
  });
}

export async function get(given: string | undefined, to: string | undefined): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "file", given);
  const response = await client.stream(`/v1/files/${encodeURIComponent(id)}`);
  const name = /''(.+)$/.exec(response.header("content-disposition") ?? "")?.[1] ?? id;
  const path = to ?? basename(decodeURIComponent(name));
  const bytes = await buffer(response.body);
  if (path === "-") return void process.stdout.write(bytes);
  await writeFile(path, bytes, { flag: "wx" }).catch((error) => {
    const cause = codeOf(error) === "EEXIST" ? "it exists" : messageOf(error);
    throw new Problem(`Can't save ${path}: ${cause}.`, `Give another name, as in \`farhand file get ${id} NAME\`.`);
  });
  console.log(`Saved ${path}.`);
}
