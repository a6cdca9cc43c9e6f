/** The review of a task's changes: warnings, commits, files, and the verdict. */
import { useEffect, useState } from "preact/hooks";
import { counted } from "../../../../common/amounts.ts";
import type { ReviewView } from "../../../../common/api/review-views.ts";
import type { TaskView } from "../../../../common/api/views.ts";
import { visibleLine, visibleText } from "../../../../common/visible.ts";
import { type Source, useReview } from "../../data/review.ts";
import { Code, Empty, Failure, Fold, Loaded, type Parent, Section } from "../../parts/basics.tsx";
import { CommentBox, type Comments, keyOf, placeInWords } from "./comments.tsx";
import { Files } from "./files.tsx";
import { useVerdicts, Verdict } from "./verdict.tsx";

export function Changes({ task, comments }: { task: TaskView; comments: Comments }) {
  const { id, changes, place, endedAt, machine, machineState } = task;
  // Each load runs a job on the machine, so changes load automatically only when they await review.
  const [wantedFor, want] = useState<string>();
  const round = endedAt ?? "working";
  if (changes?.review === "pending" && wantedFor !== round) want(round);
  const canLook = place !== undefined && machineState !== "revoked";
  const isShown = canLook && wantedFor === round;
  const isInPlace = place?.kind === "in_place" || place?.kind === "plain";
  // For a task that worked in place, an undo changes each file's remarks, so it must trigger a reload.
  const key = JSON.stringify([round, changes?.summary, isInPlace && changes?.outcome]);
  const loading = useReview(isShown ? { task: id, commit: "" } : undefined, key);
  const { review, error, reload } = loading;
  useEffect(() => {
    if (error && machineState === "online") reload();
  }, [machineState]);
  const verdicts = useVerdicts(task, review);
  const source = { task: id, commit: "", reviewed: review?.version };
  const undo =
    isInPlace && changes?.undoable
      ? (paths: string[]) => verdicts.give("undo", { paths: paths.join("\n") })
      : undefined;
  return (
    <Section title="Changes">
      {changes && (
        <p class="muted">
          {changes.summary} · {changes.review === "pending" ? "awaiting your review" : changes.review}
          {changes.applied && ` · in ${place?.origin}`}
        </p>
      )}
      {machineState === "revoked" && (
        <p class="notice wait">
          {machine} was revoked, so these changes can't be shown, accepted or undone from here.
          {place && ` They are on that machine, in ${place.path}.`}
        </p>
      )}
      {changes?.reverted && (
        <p class="notice bad">They take out your own uncommitted changes to {visibleLine(changes.reverted)}.</p>
      )}
      {isShown && (
        <Reviewed {...loading}>
          {(review) => (
            <>
              <Warnings review={review} />
              <Commits review={review} source={source} comments={comments} />
              {review.fileCount === 0 && <Empty>No file has changed.</Empty>}
              <Files
                files={review.files}
                autorun={review.autorun.map(({ path }) => path)}
                {...{ source, comments, undo: review.fileCount > 1 ? undo : undefined }}
              />
            </>
          )}
        </Reviewed>
      )}
      {canLook && (!isShown || !changes) && (
        <div class="row">
          <button type="button" onClick={() => (isShown ? reload() : want(round))}>
            {isShown ? "Look again" : changes ? "Show the changes" : "Show the changes so far"}
          </button>
        </div>
      )}
      {comments.written.length > 0 && (
        <Fold title={`${counted(comments.written.length, "comment")}, not sent yet`}>
          {comments.all.map((comment) => (
            <div key={keyOf(comment)}>
              <p class="muted clip">
                {placeInWords(comment)}: <code>{visibleLine(comment.quote.trim())}</code>
              </p>
              <CommentBox comment={comment} comments={comments} />
            </div>
          ))}
        </Fold>
      )}
      <Verdict task={task} review={review} comments={comments} verdicts={verdicts} />
    </Section>
  );
}

function Reviewed({
  review,
  error,
  reload,
  children,
}: ReturnType<typeof useReview> & { children(review: ReviewView): Parent["children"] }) {
  if (error === undefined) return <Loaded from={review ? { value: review } : {}}>{children}</Loaded>;
  return (
    <div class="stack start">
      <Failure text={error} />
      <button type="button" onClick={reload}>
        Try again
      </button>
    </div>
  );
}

const Warnings = ({ review: { autorun, notes } }: { review: ReviewView }) => (
  <>
    {autorun.length > 0 && (
      <div class="notice wait stack">
        <strong>Your tools run or obey these by themselves, outside the sandbox, so read them first</strong>
        {autorun.map(({ path, remark, lines }) => (
          <div key={path}>
            <code>{path}</code>
            {remark && ` (${remark})`}
            {lines.length > 0 && <Code kind="whole">{lines.join("\n")}</Code>}
          </div>
        ))}
      </div>
    )}
    {notes.map((note) => (
      <p key={note} class="notice plain">
        {visibleText(note)
          .split("`")
          .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
      </p>
    ))}
  </>
);

type Props = { source: Source; comments: Comments };

function Commits({ review: { commits, commitCount }, source, comments }: Props & { review: ReviewView }) {
  if (commitCount === 0) return null;
  const unlisted = commitCount - commits.filter(({ base }) => !base).length;
  return (
    <>
      <h3>{counted(commitCount, "commit")}</h3>
      <div class="list commits">
        {commits.map(({ id, author, message, repository }) => {
          const [subject = "", ...body] = message.split("\n");
          const title = (
            <>
              <span class="clip">{visibleLine(subject)}</span>
              <code>{id.slice(0, 8)}</code>
            </>
          );
          return (
            <Fold key={id} title={title}>
              <p class="muted">
                {visibleLine([author && `By ${author}.`, repository && `In ${repository}.`].join(" "))}
              </p>
              <p class="plain">{visibleText([subject, ...body].join("\n"))}</p>
              <CommitFiles source={{ ...source, commit: id }} comments={comments} />
            </Fold>
          );
        })}
        {unlisted > 0 && <p class="muted">The oldest {unlisted} aren't listed.</p>}
      </div>
      <h3>All changes together</h3>
    </>
  );
}

const CommitFiles = (props: Props) => (
  <Reviewed {...useReview(props.source)}>{({ files }) => <Files files={files} {...props} />}</Reviewed>
);
