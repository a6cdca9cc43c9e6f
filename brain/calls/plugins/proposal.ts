/** A plugin that a Worker has written. It is stored as a proposal, and does nothing until the owner installs it. */
import { literal, quoted } from "../../../common/literal.ts";
import { unpackFiles } from "../../../common/plugin-archive.ts";
import { Problem } from "../../../common/problem.ts";
import { shellWord } from "../../../common/shell-word.ts";
import { filesAsText, isText } from "../../plugins/plugin-view.ts";
import { listPlugins, makePlugin, savePlugin } from "../../plugins/plugins.ts";
import { readPlugin } from "../../plugins/read-plugin.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import { getTask } from "../../tasks/tasks.ts";
import { alertOwner } from "../../threads/notices.ts";
import { keepFile } from "../results/files.ts";

/** Kept small, because the owner has to read the whole plugin. */
const MAX_PROPOSED_BYTES = 500_000;

/** Prints the folder as an archive in base64. The variable keeps macOS's tar from adding files of its own. */
export const packLine = (path: string) =>
  `set -o pipefail; COPYFILE_DISABLE=1 tar -czf - --exclude .git --exclude __pycache__ -C ${shellWord(path)} . | base64`;

export async function proposePlugin(tx: Tx, taskId: string, path: string, output: Buffer): Promise<string> {
  const task = await getTask(tx.db, taskId);
  if (task.trust !== "owner") throw new Rejection("forbidden", "Only a task of the owner's can propose a plugin.");
  const { files, contents } = await readProposal(path, output).catch((error) => {
    throw error instanceof Problem ? new Rejection("invalid", error.message) : error;
  });
  const plugin = await makePlugin(files, contents, { source: taskId, commitId: null, isProposed: 1 });
  const { id, name } = plugin;
  const replaces = (await listPlugins(tx.db)).some((other) => other.name === name && !other.isProposed);
  const fileId = await keepFile(tx, taskId, Buffer.from(filesAsText(files)), `${name}.txt`);
  await savePlugin(tx, plugin);
  await alertOwner(
    tx,
    task.threadId,
    `${quoted(task.title)} proposes the plugin ${literal(name)}${replaces ? ", in place of your own of that name" : ""}. ` +
      `Read all of it in the attached file, or with \`farhand plugin show ${id}\`. To install it, answer \`install ${id}\`.`,
    fileId,
  );
  return `${name} is proposed as ${id}. It isn't installed until the owner has read it and said so.`;
}

async function readProposal(path: string, output: Buffer) {
  const files = await unpackFiles(Buffer.from(output.toString(), "base64"));
  const [binary] = [...files].find(([, { bytes }]) => !isText(bytes)) ?? [];
  if (binary) throw new Problem(`${binary} isn't UTF-8 text, so the owner couldn't review it.`);
  if ([...files.values()].reduce((sum, { bytes }) => sum + bytes.length, 0) > MAX_PROPOSED_BYTES)
    throw new Problem(`A proposed plugin may have ${MAX_PROPOSED_BYTES / 1000} kB, since the owner reads all of it.`);
  const contents = readPlugin(files, /([^/\\]*)[/\\]*$/.exec(path)?.[1] ?? "");
  if (contents.unused.length > 0)
    throw new Problem(
      ["Farhand can't use these. Mend or remove them, and propose again.", ...contents.unused].join("\n"),
    );
  return { files, contents };
}
