import { z } from "zod";
import { quoted } from "../../../common/literal.ts";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { deleteNote, getNote, listNotes, MAX_NOTE_LENGTH, saveNote } from "../../memory/notes.ts";
import { getSession } from "../../sessions/sessions.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import { announce } from "../../threads/notices.ts";
import { MAIN_THREAD } from "../../threads/threads.ts";
import { readInbox } from "../../triggers/inbox.ts";

/** The rest of the room for proposed notes is kept for the owner's Router. */
const MAX_PROPOSED_FOR_SHARED = 10;

/** Code tells the owner of every change to a note, quoting the note's exact text. */
export const note = defineTool({
  name: "note",
  description:
    "Remember a lasting preference or project fact, for you and Workers. With id, replace that note, or with no text delete it.",
  args: { text: z.string().trim().max(MAX_NOTE_LENGTH).optional(), id: z.string().optional() },
  async run(turn, { text, id }) {
    const { tx } = turn;
    const { isTrusted, said } = await standingOf(turn);
    const old = id ? await getNote(tx.db, id) : undefined;
    if (old && !old.isShared && isSharedRouter(turn.session))
      throw new Rejection("not_found", `There is no note "${id}".`);
    if (!text) {
      if (!old) throw new Rejection("invalid", "Give text, an id, or both.");
      if (!isTrusted)
        throw new Rejection("forbidden", `Only the owner can delete it now, with \`farhand note delete ${old.id}\`.`);
      await deleteNote(tx, old.id);
      await announce(tx, MAIN_THREAD, `I've deleted the note ${quoted(old.text)}.`);
      return { result: "Deleted.", wake: false };
    }

    const isInForce = isTrusted || (!old && said.some((message) => isSentenceOf(message, text)));
    const before = await listNotes(tx.db);
    const proposed = before.filter(({ state }) => state === "proposed");
    if (!isInForce && isSharedRouter(turn.session) && proposed.length >= MAX_PROPOSED_FOR_SHARED)
      throw new Rejection("too_many", "Not saved: the owner has many notes to review already.");
    // The owner shared the note's old text, so a changed text must be shared again.
    const isShared = isInForce && old?.text === text ? old.isShared : 0;
    const saved = await saveNote(tx, {
      id: isInForce ? id : undefined,
      text,
      author: "router",
      isShared,
      state: isInForce ? "active" : "proposed",
    });
    const note = quoted(saved.text);
    const notice = isInForce
      ? `I'll remember ${note}${old ? `, in place of ${quoted(old.text)}` : ""} (${saved.id}).`
      : `I'd like to remember ${note}. It may rest on someone else's words, so it counts only after \`farhand note accept ${saved.id}\`.`;
    const sharing =
      !saved.isShared && (isSharedRouter(turn.session) || old?.isShared)
        ? ` Where others read, it counts only after \`farhand note share ${saved.id}\`.`
        : "";
    if (!before.some((other) => other.id === saved.id && other.text === saved.text))
      await announce(tx, MAIN_THREAD, notice + sharing);
    if (!isInForce) return { result: "Not in force yet: the owner has been asked to review it.", wake: false };
    return { result: `Saved as ${saved.id}.${sharing}`, wake: false };
  },
});

/**
 * The Router is trusted with notes only while its batch holds nothing but the owner's messages, because a report may
 * quote anyone. A Router that has ever read an outsider's text is never trusted, because it may repeat that text in any
 * later turn.
 */
async function standingOf(turn: Turn) {
  const { tx, session } = turn;
  const items = await readInbox(tx.db, turn);
  const said = items.flatMap(({ kind, trust, message }) => (kind === "message" && trust === "owner" && message) || []);
  const { tainted } = await getSession(tx.db, session);
  return { said, isTrusted: !tainted && !isSharedRouter(session) && said.length > 0 && said.length === items.length };
}

/** Whether `text` is the whole message or one whole sentence of it. Part of a sentence can mean the opposite. */
function isSentenceOf(message: string, text: string): boolean {
  const plain = (sentence: string) =>
    sentence
      .toLowerCase()
      .replace(/^\s*(please )?remember( that|:|,)? /, "")
      .replace(/[.!]$/, "")
      .trim();
  return [message, ...message.split(/(?<=[.!?])\s+/)].map(plain).includes(plain(text));
}
