/** What the owner can do with a task's changes. Changes can be applied only once the page has listed all of them. */
import { useState } from "preact/hooks";
import { counted } from "../../../../common/amounts.ts";
import type { ReviewView } from "../../../../common/api/review-views.ts";
import type { TaskView, VerdictView } from "../../../../common/api/views.ts";
import { post } from "../../data/api.ts";
import { Action } from "../../parts/actions.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import type { Comments } from "./comments.tsx";

const HINT = "Press a line's number to comment on it.";

type Verdicts = ReturnType<typeof useVerdicts>;

export function useVerdicts(task: TaskView, review: ReviewView | undefined) {
  const [last, setLast] = useState<{ endedAt: string | undefined; hasFailed: boolean }>();
  // Without a review, send a version that matches nothing on the machine, so that no changes can be applied.
  const reviewed = review?.version ?? `${Date.parse(task.endedAt ?? "")}-none`;
  async function give(verdict: string, options: Record<string, string> = {}): Promise<void> {
    const query = new URLSearchParams({ wait: "30", ...(verdict !== "undo" && { reviewed }), ...options });
    const { job } = await post<VerdictView>(`/tasks/${task.id}/${verdict}?${query}`);
    setLast({ endedAt: task.endedAt, hasFailed: job?.endedAt !== undefined && job.exitCode !== 0 });
  }
  return { give, close: () => setLast(undefined), last: last?.endedAt === task.endedAt ? last : undefined };
}

interface Choice {
  words: string;
  act(): Promise<unknown>;
  confirm?: string;
  /** Whether this choice can be the main action. */
  leads?: boolean;
}

function choicesFor(task: TaskView, review: ReviewView | undefined, { give }: Verdicts): Choice[] {
  const { changes, place, machineState } = task;
  if (!changes) return [];
  const { applied, undoable, listed, conflicts } = changes;
  const isPending = changes.review === "pending";
  const discard = { act: () => give("discard"), confirm: "Give these changes up?" };
  if (machineState === "revoked") return isPending ? [{ ...discard, words: "Dismiss this result", leads: true }] : [];
  if (!place) return [];
  const folder = place.origin.split(/[/\\]/).at(-1);
  const taking = review?.version && (isPending || !applied) ? waysToTake(task, review, give) : [];
  const choices = [
    conflicts && { words: "Have the Worker resolve the conflicts", act: () => give("resolve"), leads: true },
    isPending && !listed && !applied && { words: "List the changes again", act: () => give("accept"), leads: true },
    ...taking.map((choice, index) => ({ ...choice, leads: isPending && index === 0 })),
    conflicts &&
      review?.version && { words: "Accept with conflict markers", act: () => give("accept", { markers: "true" }) },
    undoable && place.kind !== "scratch" && { words: `Undo in ${folder}`, act: () => give("undo") },
    isPending && !applied && { ...discard, words: "Discard" },
  ];
  return choices.flatMap((choice) => choice || []);
}

/** The ways to accept the changes. The first is the default. */
function waysToTake({ changes, place }: TaskView, review: ReviewView, give: Verdicts["give"]): Choice[] {
  const folder = place?.origin.split(/[/\\]/).at(-1);
  const files = counted(review.fileCount, "file");
  const choice = (verdict: string, words: string) => ({ words, act: () => give(verdict) });
  if (place?.kind === "scratch") return changes?.review === "accepted" ? [] : [choice("accept", `Keep ${files}`)];
  if (place?.kind !== "clone") {
    const again = choice("apply", `Bring what was undone back into ${folder}`);
    if (!changes?.applied) return [again];
    const hasHeld = review.autorun.some(({ remark }) => remark.includes("puts it in force"));
    const keep = choice("accept", `Keep the changes in ${folder}${hasHeld ? ", and put the held files in force" : ""}`);
    return review.files.some(({ remarks }) => remarks.includes("You have undone this.")) ? [keep, again] : [keep];
  }
  const apply = choice("apply", "Apply the files, uncommitted");
  if (changes?.pushed) return [choice("accept", "Accept what it has pushed"), apply];
  if (changes?.reverted) return [choice("apply", `Apply to ${folder}, and take out my changes`)];
  if (review.commitCount === 0) return [choice("accept", `Accept: change ${files} in ${folder}`)];
  return [
    choice("accept", `Accept: bring ${counted(review.commitCount, "commit")} and ${files} into ${folder}`),
    apply,
  ];
}

interface Props {
  task: TaskView;
  review: ReviewView | undefined;
  comments: Comments;
  verdicts: Verdicts;
}

export function Verdict({ task, review, comments, verdicts }: Props) {
  const { changes, endedAt, machine, machineState } = task;
  const count = machineState === "revoked" ? 0 : comments.written.length;
  const words = `Send ${counted(count, "comment")} ${endedAt ? "back " : ""}to the Worker`;
  const sending: Choice[] = count > 0 ? [{ words, act: () => comments.send(), leads: true }] : [];
  const choices = [...sending, ...(changes?.job ? [] : choicesFor(task, review, verdicts))];
  const main = choices.find(({ leads }) => leads);
  const { last } = verdicts;
  const hasNews = changes && (last || changes.review !== "pending" || changes.conflicts || !changes.listed);
  const others = choices.filter((choice) => choice !== main);
  // The bar that stays in view holds only the main action, plus news of an action that is running or just ended.
  const isUrgent = Boolean(last || changes?.job);
  const button = ({ words, act, confirm }: Choice, isMain = false) => (
    <Action key={words} act={act} {...(confirm && { confirm, kind: "danger" })} {...(isMain && { kind: "primary" })}>
      {words}
    </Action>
  );
  const autorun = review?.autorun.length ?? 0;
  // Repeat the warning here, because the bar may cover the original.
  const hint =
    autorun > 0 ? (
      <p class="caution">Read first: {counted(autorun, "file")} that your tools run by themselves.</p>
    ) : (
      <p class="muted">{review && HINT}</p>
    );
  const news = changes?.job ? (
    <p role="status">
      {machineState === "online" ? `${machine} is at work on that…` : `That will be done when ${machine} is back.`}
    </p>
  ) : (
    hasNews &&
    changes.outcome && (
      <div role="status" class={last?.hasFailed || changes.conflicts ? "notice bad" : "notice"}>
        <Markdown text={changes.outcome} />
      </div>
    )
  );
  return (
    <>
      {!isUrgent && news}
      {others.length > 0 && <div class="verdict row">{others.map((choice) => button(choice))}</div>}
      {(main || (isUrgent && news)) && (
        <div class="verdict follows row spread">
          {isUrgent ? news : hint}
          {main && button(main, true)}
          {last && (
            <button type="button" class="quiet" onClick={verdicts.close}>
              Close
            </button>
          )}
        </div>
      )}
    </>
  );
}
