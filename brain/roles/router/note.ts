import { z } from "zod";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { deleteNote, getNote, MAX_NOTE_LENGTH, saveNote } from "../../memory/notes.ts";
import { getSession } from "../../sessions/sessions.ts";
import { Rejection } from "../../store/rejection.ts";
import { announce, readInbox } from "../../triggers/inbox.ts";
import { MAIN_THREAD } from "../../triggers/threads.ts";

export const note = defineTool({
  name: "note",
  description:
    "Remember a lasting preference or project fact, for you and Workers. With id, replace that note, or with no text delete it.",
  args: { text: z.string().trim().max(MAX_NOTE_LENGTH).optional(), id: z.string().optional() },
  async run(turn, { text, id }) {
    const { tx } = turn;
    const { isOwnersTurn, isOwnersWord } = await standingOf(turn, text ?? "");
    if (id) await getNote(tx.db, id);
    if (!text) {
      if (!id) throw new Rejection("invalid", "Give text, an id, or both.");
      if (!isOwnersTurn) throw new Rejection("forbidden", "A note is deleted only when the owner asks.");
      await deleteNote(tx, id);
      return { result: "Deleted.", wake: false };
    }
    if (isOwnersWord)
      return {
        result: `Saved as ${(await saveNote(tx, { id, text, author: "router", state: "active" })).id}.`,
        wake: false,
      };

    const proposal = await saveNote(tx, { text, author: "router", state: "proposed" });
    await announce(
      tx,
      MAIN_THREAD,
      `I'd like to remember: ${JSON.stringify(proposal.text)}\nIt may come from an outsider, so it counts only after \`farhand note accept ${proposal.id}\`.`,
    );
    return { result: "Not saved yet: the owner has been asked to review it.", wake: false };
  },
});

/**
 * A Router that has ever read an outsider's text may repeat it in any later turn. From then on, only what the owner has
 * just written, word for word, needs no review.
 */
async function standingOf({ tx, session, read }: Turn, text: string) {
  const items = await readInbox(tx.db, read);
  const isTrusted = items.length > 0 && items.every(({ trust }) => trust === "owner");
  const said = items.flatMap(({ message }) => message ?? []);
  const { tainted } = await getSession(tx.db, session);
  return {
    isOwnersTurn: isTrusted && said.length > 0,
    isOwnersWord: isTrusted && (!tainted || said.some((message) => message.toLowerCase().includes(text.toLowerCase()))),
  };
}
