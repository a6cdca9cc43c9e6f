import { posix } from "node:path";
import { quoted } from "../../../common/literal.ts";
import { listNotes, saveNote } from "../../memory/notes.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import type { Task } from "../../tasks/tasks.ts";
import { announce } from "../../threads/notices.ts";

/** Leaves room for the project's name within the length of a note. */
export const MAX_PROPOSED_LENGTH = 400;
const MAX_NAME_LENGTH = 80;

/**
 * Asks the owner to accept a note. A Worker may repeat anything that it has read, so its note never takes effect by
 * itself. An outsider's task can't propose one, or outsiders could fill the list.
 */
export async function proposeNote(tx: Tx, task: Task, folder: string, given: string): Promise<void> {
  if (task.trust !== "owner") return;
  const project = posix.basename(folder.replaceAll("\\", "/")).slice(0, MAX_NAME_LENGTH);
  const text = `${project ? `In ${project}: ` : ""}${given}`.replace(/\s+/g, " ");
  if ((await listNotes(tx.db)).some((note) => note.text === text)) return;
  const outcome = await saveNote(tx, { text, author: "worker", state: "proposed" }).then(
    ({ id }) => `To keep it, run \`farhand note accept ${id}\`.`,
    (error) => {
      if (!(error instanceof Rejection)) throw error;
      return `It wasn't saved. ${error.message}`;
    },
  );
  await announce(
    tx,
    task.threadId,
    `${quoted(task.title)} suggests a note for later tasks: ${quoted(text)}. ${outcome}`,
  );
}
