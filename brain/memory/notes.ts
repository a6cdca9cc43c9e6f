/**
 * Notes are what the agent remembers across sessions and compactions. A note takes effect only if the owner asked for
 * it or approved it.
 */
import { sql } from "kysely";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

export const MAX_NOTE_LENGTH = 500;
/** Every session pays for the notes in force, at its start and whenever they change. */
const MAX_TOTAL_LENGTH = 8000;
const MAX_NOTES = { active: 100, proposed: 20 };

export type Note = Row<"notes">;

export function listNotes(db: Db): Promise<Note[]> {
  return db.selectFrom("notes").selectAll().orderBy("createdAt").orderBy("id").execute();
}

export async function getNote(db: Db, id: string): Promise<Note> {
  const note = await db.selectFrom("notes").selectAll().where("id", "=", id).executeTakeFirst();
  if (!note) throw new Rejection("not_found", `There is no note "${id}".`);
  return note;
}

/** Adds a note, or with an `id` replaces one. The same text is never kept twice. */
export async function saveNote(
  tx: Tx,
  given: Pick<Note, "text" | "author" | "state"> & { id?: string; isShared?: Note["isShared"] },
): Promise<Note> {
  const note = { ...given, id: given.id ?? newId("note"), text: given.text.replace(/\s+/g, " ").trim() };
  const alike = (await listNotes(tx.db)).filter(({ id, state }) => id !== note.id && state === note.state);
  const same = alike.find(({ text }) => text === note.text);
  if (same) {
    await tx.db.deleteFrom("notes").where("id", "=", note.id).execute();
    if (!note.isShared) return same;
    return tx.db
      .updateTable("notes")
      .set({ isShared: 1 })
      .where("id", "=", same.id)
      .returningAll()
      .executeTakeFirstOrThrow();
  }
  const length = alike.reduce((sum, { text }) => sum + text.length, note.text.length);
  if (alike.length >= MAX_NOTES[note.state] || length > MAX_TOTAL_LENGTH) {
    const limit = `${MAX_NOTES[note.state]} ${note.state} notes or ${MAX_TOTAL_LENGTH} characters`;
    throw new Rejection("too_many", `There is room for only ${limit}. Delete or shorten some.`);
  }
  return tx.db
    .insertInto("notes")
    .values({ ...note, createdAt: tx.now })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(note))
    .returningAll()
    .executeTakeFirstOrThrow();
}

export async function deleteNote(tx: Tx, id: string): Promise<void> {
  await tx.db
    .deleteFrom("notes")
    .where("id", "=", (await getNote(tx.db, id)).id)
    .execute();
}

/** The notes in force, as a fact for a model. A model whose words outsiders read gets only the shared ones. */
export async function notesFact(db: Db, which: "all" | "shared"): Promise<string> {
  const { lines } = await db.selectNoFrom(NOTE_LINES[which].as("lines")).executeTakeFirstOrThrow();
  return factOfNotes(lines);
}

const linesWhere = (condition: string) =>
  sql.raw<string | null>(
    `(select string_agg(id || ': ' || text, '\n' order by created_at, id) from notes where ${condition})`,
  );

/** Subqueries that read the active notes as part of another statement. Pass the result to `factOfNotes`. */
export const NOTE_LINES = {
  all: linesWhere("state = 'active'"),
  shared: linesWhere("state = 'active' and is_shared = 1"),
};

export const factOfNotes = (lines: string | null) => (lines ? `The owner's notes:\n${lines}` : "Notes: none");
