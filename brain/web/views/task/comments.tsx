/** Comments on lines. They stay in this browser until they go to the Worker, all in one message. */
import { useEffect, useRef } from "preact/hooks";
import type { TaskView } from "../../../../common/api/views.ts";
import { useKept } from "../../data/kept.ts";
import { steer } from "../../parts/cards.tsx";

const MAX_COMMENT_LENGTH = 5000;

export interface Place {
  path: string;
  /** Empty for the changes as a whole. */
  commit: string;
  line: number;
  /** Whether the line was removed. If so, `line` is its number in the file before the change. */
  isRemoved: boolean;
  /** The start of the line's text, used to check that the commented line is still there. */
  quote: string;
}

type Comment = Place & { text: string };

export const keyOf = ({ commit, path, line, isRemoved, quote }: Place) =>
  JSON.stringify([commit, path, line, isRemoved, quote]);

export const placeInWords = ({ path, line, isRemoved, commit }: Place) =>
  `${path}, ${isRemoved ? "removed " : ""}line ${line}${commit && `, in commit ${commit.slice(0, 8)}`}`;

export type Comments = ReturnType<typeof useComments>;

export function useComments(task: TaskView) {
  const [all, set] = useKept<Comment[]>(`comments ${task.id}`, []);
  const written = all.filter(({ text }) => text.trim());
  const without = (list: Comment[], place: Place) => list.filter((one) => keyOf(one) !== keyOf(place));
  return {
    all,
    written,
    /** Sets the comment at `place`. Without `text`, it opens an empty comment unless one is already there. */
    write: (place: Place, text?: string) =>
      set((list) =>
        list.some((one) => keyOf(one) === keyOf(place))
          ? list.map((one) => (keyOf(one) === keyOf(place) ? { ...one, text: text ?? one.text } : one))
          : [...list, { ...place, text: text ?? "" }],
      ),
    remove: (place: Place) => set((list) => without(list, place)),
    /** Sends the comments to the Worker. Lines aren't quoted, because one may hold a value that is masked from it. */
    async send(message = "") {
      const sorted = written.toSorted((one, other) => one.path.localeCompare(other.path) || one.line - other.line);
      const remarks = sorted.map((comment) => `${placeInWords(comment)}:\n${comment.text.trim()}`);
      const heading = remarks.length > 0 ? "My comments on your changes:" : "";
      await steer(task, [message, heading, ...remarks].filter(Boolean).join("\n\n"));
      // Keep comments that were typed while the request was in flight.
      set((list) => list.filter((one) => one.text.trim() && !written.includes(one)));
    },
  };
}

export function CommentBox({ comment, comments }: { comment: Comment; comments: Pick<Comments, "write" | "remove"> }) {
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    if (!comment.text) box.current?.focus();
  }, []);
  return (
    <div class="comment">
      <textarea
        ref={box}
        aria-label={`Your comment on ${placeInWords(comment)}`}
        placeholder="What should change here?"
        rows={2}
        maxLength={MAX_COMMENT_LENGTH}
        value={comment.text}
        onInput={({ currentTarget }) => comments.write(comment, currentTarget.value)}
      />
      <button type="button" class="quiet small" onClick={() => comments.remove(comment)}>
        Remove
      </button>
    </div>
  );
}
