/** The lines of one hunk, with their numbers, colours and comments. */
import { Fragment } from "preact";
import { useMemo } from "preact/hooks";
import type { HunkView } from "../../../../common/api/review-views.ts";
import { exactLine } from "../../../../common/visible.ts";
import { type Colourer, drawSpans, type Span } from "../../parts/syntax.tsx";
import { CommentBox, type Comments, keyOf, type Place } from "./comments.tsx";

const QUOTE_LENGTH = 200;
const KINDS: Record<string, string> = { "+": "added", "-": "removed", "\\": "remark" };
/** Matches characters that are invisible or look like a space, except a tab and an emoji's joiner and selector. */
const UNSEEN =
  /(?![\t ]|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)(?:\u200d|\ufe0f))([\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

/**
 * Shows invisible characters as escapes. They are highlighted, to tell them from escapes written in the file itself.
 */
const withUnseenShown = (text: string) =>
  text.split(UNSEEN).map((part, index) => (index % 2 ? <mark key={index}>{exactLine(part)}</mark> : part));

interface Row {
  sign: string;
  text: string;
  oldLine?: number | undefined;
  newLine?: number | undefined;
  spans?: Span[] | undefined;
}

function rowsOf({ lines, oldStart, newStart }: HunkView, colourer: Colourer | undefined): Row[] {
  // A carriage return is shown unless every line has one, so that a change of line ends can be seen.
  const isCrlf = lines.every((line) => line.endsWith("\r") || line.startsWith("\\"));
  let [oldLine, newLine] = [oldStart, newStart];
  const rows = lines.map((line): Row => {
    const sign = line.charAt(0);
    return {
      sign,
      text: isCrlf ? line.slice(1).replace(/\r$/, "") : line.slice(1),
      oldLine: sign === " " || sign === "-" ? oldLine++ : undefined,
      newLine: sign === " " || sign === "+" ? newLine++ : undefined,
    };
  });
  // Each side is coloured as a text of its own, since a string or a comment may span lines.
  for (const side of ["oldLine", "newLine"] as const) {
    const some = rows.filter((row) => row[side] !== undefined);
    const coloured = colourer?.(some.map(({ text }) => text).join("\n"));
    for (const [index, row] of some.entries()) row.spans = coloured?.[index];
  }
  return rows;
}

interface Props {
  hunk: HunkView;
  file: Pick<Place, "path" | "commit">;
  colourer: Colourer | undefined;
  comments: Comments;
}

export function Hunk({ hunk, file: { path, commit }, colourer, comments }: Props) {
  // Drawn once, so that typing a comment doesn't draw thousands of lines again.
  const drawn = useMemo(
    () =>
      rowsOf(hunk, colourer).map(({ sign, text, oldLine, newLine, spans }) => {
        const line = newLine ?? oldLine;
        const place = { path, commit, line: line ?? 0, isRemoved: sign === "-", quote: text.slice(0, QUOTE_LENGTH) };
        const label = `Comment on ${place.isRemoved ? "removed " : ""}line ${line}`;
        const element = (
          <div class={`line ${KINDS[sign] ?? ""}`}>
            {line === undefined ? (
              <span />
            ) : (
              <button type="button" aria-label={label} title={label} onClick={() => comments.write(place)}>
                <span data-number={oldLine} />
                <span data-number={newLine} />
              </button>
            )}
            <span class="sign">{sign === "\\" ? "" : sign}</span>
            <code>{spans ? drawSpans(spans, withUnseenShown) : withUnseenShown(text)}</code>
          </div>
        );
        return { key: keyOf(place), element };
      }),
    [hunk, colourer, path, commit],
  );
  const byKey = new Map(comments.all.map((comment) => [keyOf(comment), comment]));
  return (
    <>
      {drawn.map(({ key, element }, index) => {
        const comment = byKey.get(key);
        return (
          <Fragment key={index}>
            {element}
            {comment && <CommentBox comment={comment} comments={comments} />}
          </Fragment>
        );
      })}
    </>
  );
}
