/** Puts a plugin's files in a task's temporary folder, with ordinary sandboxed jobs: one that runs tar, and its input. */
import type { Job, Operation } from "../../machines/jobs.ts";
import { folderOf } from "../../plugins/machine-servers.ts";
import { archiveOf, type Plugin } from "../../plugins/plugins.ts";
import type { Tx } from "../../store/store.ts";
import { createTaskJob } from "../awaited-jobs.ts";

const PIECE_BYTES = 2 ** 20;

/** The folder appears whole or not at all. */
const unpackLine = (plugin: Plugin) => `root="${folderOf(plugin)}"
mkdir -p "$(dirname "$root")" && new=$(mktemp -d "$root.XXXXXX") && tar -xzof - -C "$new" || exit
if [ -d "$root" ]; then rm -rf "$new"; else mv "$new" "$root"; fi && echo "The plugin's files are in $root"`;

/** A prefix for a command that needs the files while they are still being unpacked. It waits for up to ten minutes. */
export const waitForFiles = (plugin: Plugin) =>
  `for try in $(seq 3000); do [ -d "${folderOf(plugin)}" ] && break; sleep 0.2; done; `;

/** `start` makes the command's job. Returns the last job of the input. */
export async function unpackPlugin(
  tx: Tx,
  taskId: string,
  plugin: Plugin,
  start: (operation: Operation, summary: string) => Promise<Job>,
): Promise<Job> {
  const summary = `Unpack the plugin ${plugin.name}`;
  const command = await start({ case: "command", value: { line: unpackLine(plugin), takesInput: true } }, summary);
  const archive = await archiveOf(tx.db, plugin);
  let last = command;
  for (let offset = 0; offset < archive.length; offset += PIECE_BYTES) {
    const data = archive.subarray(offset, offset + PIECE_BYTES);
    const value = { jobId: command.id, data, close: offset + data.length === archive.length };
    last = await createTaskJob(tx, taskId, { operation: { case: "input", value }, summary, waitsFor: last.id });
  }
  return last;
}
