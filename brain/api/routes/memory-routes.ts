import { z } from "zod";
import { MemoryView, NoteView } from "../../../common/api/memory-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import { searchHistory } from "../../memory/history.ts";
import { deleteNote, getNote, listNotes, MAX_NOTE_LENGTH, type Note, saveNote } from "../../memory/notes.ts";
import { pageOf, searching } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const NoteText = z.string().trim().min(1).max(MAX_NOTE_LENGTH);

const noteView = ({ isShared, ...note }: Note): NoteView => ({
  ...note,
  shared: isShared === 1,
  createdAt: isoTime(note.createdAt),
});

export const memoryRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/notes",
    id: "listNotes",
    openTo: ["read"],
    summary: "List the notes, oldest first.",
    answer: pageOf(NoteView),
    handle: async ({ store }) => ({ items: (await listNotes(store.db)).map(noteView) }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/notes",
    id: "createNote",
    summary: "Add a note.",
    body: z.strictObject({ text: NoteText, shared: z.boolean().optional() }),
    answer: NoteView,
    handle: ({ change, body: { text, shared } }) =>
      change(async (tx) =>
        noteView(await saveNote(tx, { text, author: "owner", state: "active", isShared: shared ? 1 : 0 })),
      ),
  }),

  defineRoute({
    method: "post",
    path: "/v1/notes/{id}",
    id: "updateNote",
    summary: "Put a note in force, with new text or sharing if that is given. This is how a proposed one is accepted.",
    body: z.strictObject({ text: NoteText.optional(), shared: z.boolean().optional() }),
    answer: NoteView,
    handle: ({ change, params: { id }, body }) =>
      change(async (tx) => {
        const { text, author, isShared } = await getNote(tx.db, id);
        return noteView(
          await saveNote(tx, {
            id,
            state: "active",
            isShared: (body.shared ?? isShared) ? 1 : 0,
            ...(body.text ? { text: body.text, author: "owner" } : { text, author }),
          }),
        );
      }),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/notes/{id}",
    id: "deleteNote",
    summary: "Delete a note.",
    answer: z.object({ id: z.string() }),
    async handle({ store, params: { id } }) {
      await store.transact((tx) => deleteNote(tx, id));
      return { id };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/search",
    id: "searchHistory",
    openTo: ["read"],
    summary: "Search past tasks and threads for those that hold every word, newest first.",
    query: z.object(searching),
    answer: pageOf(MemoryView),
    handle: async ({ store, query: { q, limit } }) => ({
      items: (await searchHistory(store.db, q, limit)).map((found) => ({ ...found, at: isoTime(found.at) })),
    }),
  }),
];
