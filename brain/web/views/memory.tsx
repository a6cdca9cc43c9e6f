import { useState } from "preact/hooks";
import type { NoteView } from "../../../common/api/memory-views.ts";
import { type Page, post, remove } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action, Composer } from "../parts/actions.tsx";
import { Badge, Empty, Loaded, Time, View } from "../parts/basics.tsx";

export function Memory() {
  return (
    <View title="Memory" about="Notes that Farhand keeps in mind: your preferences, and facts about your projects.">
      <Composer draft="note" label="A new note" verb="Add" send={(text) => post("/notes", { text })} />
      <Loaded from={useGet<Page<NoteView>>("/notes")}>
        {({ items }) =>
          items.length > 0 ? (
            <ul class="list">
              {items.map((note) => (
                <Note key={note.id} note={note} />
              ))}
            </ul>
          ) : (
            <Empty icon="memory" title="There are no notes yet">
              Add one above, such as “shop uses pnpm”, or tell Farhand to remember something.
            </Empty>
          )
        }
      </Loaded>
    </View>
  );
}

function Note({ note: { id, text, author, state, shared, createdAt } }: { note: NoteView }) {
  const [isEditing, setEditing] = useState(false);
  const path = `/notes/${id}`;
  return (
    <li class="entry">
      {isEditing ? (
        <Composer
          label="The note"
          verb="Save"
          initial={text}
          send={(text) => post(path, { text }).then(() => setEditing(false))}
        />
      ) : (
        <p class="plain">{text}</p>
      )}
      <div class="row spread">
        <p class="muted">
          {state === "proposed" && (
            <>
              <Badge state={state} />{" "}
            </>
          )}
          By {author === "owner" ? "you" : "the agent"}, <Time at={createdAt} />
          {shared && ". Outsiders may learn it."}
        </p>
        <div class="row note-actions">
          {state === "proposed" && (
            <Action kind="primary" act={() => post(path)}>
              Accept
            </Action>
          )}
          {state === "active" && (
            <Action kind="quiet small" act={() => post(path, { shared: !shared })}>
              {shared ? "Make private" : "Share with outsiders"}
            </Action>
          )}
          <button type="button" class="quiet small" onClick={() => setEditing(!isEditing)}>
            {isEditing ? "Cancel" : "Edit"}
          </button>
          <Action kind="quiet small danger" confirm="Delete this note?" act={() => remove(path)}>
            Delete
          </Action>
        </div>
      </div>
    </li>
  );
}
