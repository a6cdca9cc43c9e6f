import { withQuery } from "../../../clients/typescript/client.ts";
import type { MemoryView, NoteView } from "../../../common/api/memory-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { visibleLine } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";

const notePath = (id: string) => `/v1/notes/${encodeURIComponent(id)}`;

export async function notes({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<NoteView>("/v1/notes"), {
    json,
    empty: 'There are no notes. Add one with `farhand note add TEXT`, or tell the agent to "remember" something.',
    columns: {
      ID: ({ id }) => id,
      STATE: ({ state, shared }) => (shared ? "shared" : state),
      BY: ({ author }) => author,
      TEXT: ({ text }) => text,
    },
  });
}

/** With no ID it adds a note, and with no words it accepts one as it is. */
export async function save(given: string | undefined, words: string[] = []): Promise<void> {
  const client = findBrain();
  const note = await client.post<NoteView>(
    given === undefined ? "/v1/notes" : notePath(await resolveId(client, "note", given)),
    words.length > 0 ? { text: words.join(" ") } : {},
  );
  console.log(`${note.id} is in force: ${visibleLine(note.text)}`);
}

export async function share(given: string, shared: boolean): Promise<void> {
  const client = findBrain();
  const { id, text } = await client.post<NoteView>(notePath(await resolveId(client, "note", given)), { shared });
  console.log(`${id} is ${shared ? "shared, so outsiders may learn it" : "private"}: ${visibleLine(text)}`);
}

export async function remove(given: string): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "note", given);
  await client.delete(notePath(id));
  console.log(`Deleted ${id}.`);
}

export async function search(words: string[], { json, limit }: { json?: boolean; limit: string }): Promise<void> {
  printListing(await findBrain().list<MemoryView>(withQuery("/v1/search", { q: words.join(" "), limit })), {
    json,
    empty: "No task or message holds all of those words.",
    columns: {
      DAY: ({ at }) => new Date(at).toLocaleDateString(),
      WHERE: ({ kind, id }) => (kind === "task" ? id : `thread ${id}`),
      TEXT: ({ about, snippet }) => `${about}: ${snippet}`,
    },
  });
}
