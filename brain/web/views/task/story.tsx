/** What a task was asked and what it did, oldest first. A run of tool calls folds into one line. */
import { useMemo } from "preact/hooks";
import { counted } from "../../../../common/amounts.ts";
import type { PartialStep, StoryEntry } from "../../../../common/api/review-views.ts";
import type { TaskView } from "../../../../common/api/views.ts";
import { visibleLine, visibleText } from "../../../../common/visible.ts";
import { usePartialStep, useStory } from "../../data/story.ts";
import { Action } from "../../parts/actions.tsx";
import { Badge, Code, Fold, Loaded, type Parent, Time } from "../../parts/basics.tsx";
import { isAsking } from "../../parts/cards.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { Coloured } from "../../parts/syntax.tsx";

type Of<Type> = Extract<StoryEntry, { type: Type }>;
/** A tool call. `news` is the Worker's latest update on a command. `calls` are the calls that a program has made. */
type Call = Of<"call"> & { result?: Of<"result"> | undefined; news?: string | undefined; calls: Call[] };
type Work = { type: "work"; seq: number; steps: (Call | Of<"text">)[] };
type Chapter = Work | Of<"message" | "report" | "failure">;

const MAX_LISTED_STEPS = 6;
const MAX_SUBJECT_LENGTH = 300;
const VERBS = new Map(
  Object.entries({
    ...{ start: "Run", read: "Read", write: "Write", edit: "Edit", stop: "Stop", fetch: "Fetch", search: "Search" },
    ...{ run: "Run a program", output: "Read the output of", input: "Type into", send: "Hand over", report: "Report" },
  }),
);
const REPORTS = new Map(Object.entries({ question: "It asked", done: "It finished", failed: "It failed" }));
const SENDERS = new Map(Object.entries({ "the owner": "You said", "the Router, not the owner": "The Router said" }));

function chaptersOf(entries: StoryEntry[]): Chapter[] {
  const results = new Map(entries.flatMap((entry) => (entry.type === "result" ? [[entry.call, entry]] : [])));
  const news = new Map(entries.flatMap((entry) => (entry.type === "job" ? [[entry.job, entry.text]] : [])));
  const chapters: Chapter[] = [];
  const programs = new Map<string | undefined, Call[]>();
  for (const entry of entries) {
    if (entry.type === "result" || entry.type === "job") continue;
    // A report that was refused never reached anybody.
    if (entry.type === "report" && results.get(entry.call)?.isError) continue;
    if (entry.type !== "call" && entry.type !== "text") {
      chapters.push(entry);
      continue;
    }
    const result = entry.type === "call" ? results.get(entry.call) : undefined;
    const step = { ...entry, result, news: news.get(/^job_\w+/.exec(result?.text ?? "")?.[0] ?? ""), calls: [] };
    if (step.type === "call") {
      if (step.tool === "run") programs.set(step.call, step.calls);
      // The program itself may be among the earlier steps that aren't loaded.
      const siblings = programs.get(step.within);
      siblings?.push(step);
      if (siblings) continue;
    }
    const last = chapters.at(-1);
    if (last?.type === "work") last.steps.push(step);
    else chapters.push({ type: "work", seq: entry.seq, steps: [step] });
  }
  return chapters;
}

export function Story({ task }: { task: TaskView }) {
  const { story, showEarlier } = useStory(task.id);
  const items = story.value?.items;
  const all = useMemo(() => chaptersOf(items ?? []), [items]);
  // The page shows the result or the open question in a card of its own.
  const standing = task.endedAt || isAsking(task) ? task.note : undefined;
  const final = all.findLast(({ type }) => type !== "work");
  const chapters = all.filter(
    (chapter) =>
      chapter !== final ||
      !(chapter.type === "report"
        ? standing?.startsWith(chapter.text.trim())
        : chapter.type === "failure" && task.note?.includes(chapter.text)),
  );
  const lastWork = chapters.findLast(({ type }) => type === "work");
  const lastReply = items?.findLast(({ type }) => type === "text" || type === "call" || type === "report")?.seq ?? 0;
  const isBusy = lastWork?.type === "work" && lastWork.steps.some((step) => step.type === "call" && !outcomeOf(step));
  return (
    <section aria-label="Story" class="story">
      <Turn title="It was asked" at={task.createdAt} kind="asked">
        <Markdown text={task.brief} />
      </Turn>
      <Loaded from={story}>
        {({ hasEarlier }) => (
          <>
            {hasEarlier && (
              <div class="turn row">
                <Action act={showEarlier}>Show earlier steps</Action>
              </div>
            )}
            {chapters.map((chapter) =>
              chapter.type === "work" ? (
                <Steps
                  key={`work ${chapter.seq}`}
                  steps={chapter.steps}
                  kind="turn steps"
                  isCurrent={chapter === lastWork && !task.endedAt}
                />
              ) : (
                <Said key={`${chapter.type} ${chapter.seq}`} entry={chapter} />
              ),
            )}
          </>
        )}
      </Loaded>
      <Writing task={task} lastReply={lastReply} isBusy={isBusy} />
    </section>
  );
}

const Turn = ({ title, at, kind = "", children }: Parent & { title: string; at?: string; kind?: string }) => (
  <div class={`turn ${kind}`}>
    <p class="muted">
      <strong>{title}</strong> {at && <Time at={at} />}
    </p>
    {children}
  </div>
);

function Said({ entry }: { entry: Exclude<Chapter, Work> }) {
  const { at, text } = entry;
  if (entry.type === "report")
    return (
      <Turn title={REPORTS.get(entry.status) ?? "It reported"} at={at}>
        <Markdown text={text} />
      </Turn>
    );
  const title =
    entry.type === "failure" ? "A step failed" : (SENDERS.get(entry.from) ?? `A message from ${entry.from}`);
  return (
    <Turn title={title} at={at} kind={entry.type === "message" ? "asked" : "broke"}>
      <p class="plain">{visibleText(text)}</p>
    </Turn>
  );
}

function inWords(calls: Call[]): string {
  const using = (...tools: string[]) => calls.filter(({ tool }) => tools.includes(tool));
  const files = (some: Call[]) => new Set(some.map(({ subject }) => subject)).size;
  const [ran, read, edited] = [using("start"), using("read"), using("write", "edit")];
  const others = calls.length - ran.length - read.length - edited.length;
  const parts = [
    ran.length > 0 && counted(ran.length, "command"),
    read.length > 0 && `${counted(files(read), "file")} read`,
    edited.length > 0 && counted(edited.length, "edit"),
    others > 0 && counted(others, others < calls.length ? "other step" : "step"),
  ];
  return parts.filter(Boolean).join(", ");
}

function Steps({ steps, kind, isCurrent }: { steps: Work["steps"]; kind: string; isCurrent: boolean }) {
  const row = (step: Work["steps"][number]) =>
    step.type === "text" ? (
      <Markdown key={step.seq} text={step.text} />
    ) : (
      <Step key={step.call} call={step} isCurrent={isCurrent} />
    );
  const isShort = steps.length <= MAX_LISTED_STEPS;
  const folded = isShort ? [] : isCurrent ? steps.slice(0, -MAX_LISTED_STEPS / 2) : steps;
  return (
    <div class={kind}>
      {folded.length > 0 && (
        <Fold title={inWords(folded.filter((step) => step.type === "call")) || "Earlier steps"}>{folded.map(row)}</Fold>
      )}
      {steps.slice(folded.length).map(row)}
    </div>
  );
}

/** The outcome of a call, or undefined while it is still running. */
function outcomeOf({ tool, result, news, within }: Call): { state: string; words: string } | undefined {
  if (result?.isError) return { state: "failed", words: "failed" };
  // Within a program, the result of a `start` call holds the command's exit code.
  const failure = within && tool === "start" && /^\{"exitCode":([1-9]\d*)/.exec(result?.text ?? "")?.[1];
  if (failure) return { state: "failed", words: `exit ${failure}` };
  if (tool !== "start" || within) return result && { state: "done", words: "" };
  const [, code, other] =
    /` (?:exited with code (\d+)|(?:was )?(stopped|denied|lost|expired|failed|has printed|is still))/.exec(
      news ?? "",
    ) ?? [];
  if (code) return code === "0" ? { state: "done", words: "" } : { state: "failed", words: `exit ${code}` };
  return other && other !== "is still"
    ? { state: other, words: other === "has printed" ? "in the background" : other }
    : undefined;
}

const Subject = ({ tool, subject }: PartialStep["calls"][number]) => (
  <>
    <span class="verb">{VERBS.get(tool) ?? visibleLine(tool)}</span>
    <code class="clip">
      {visibleLine(
        subject
          .trim()
          .slice(0, MAX_SUBJECT_LENGTH)
          .replace(/\s*\n\s*/g, " ↵ "),
      )}
    </code>
  </>
);

function Step({ call, isCurrent }: { call: Call; isCurrent: boolean }) {
  const { tool, subject, details, result, news, within, calls } = call;
  const outcome = outcomeOf(call) ?? (isCurrent ? { state: "running", words: "not finished" } : undefined);
  const answer = tool === "start" && !within && !result?.isError ? news : result?.text;
  const title = (
    <>
      <Subject tool={tool} subject={subject} />
      {outcome?.words && <Badge state={outcome.state}>{outcome.words}</Badge>}
    </>
  );
  const fold = (
    <Fold title={title}>
      {subject && (
        <Code>
          <Coloured text={visibleText(subject)} language={tool === "start" ? "sh" : tool === "run" ? "js" : ""} />
        </Code>
      )}
      {[...details, ...(answer ? [["What it got back", answer]] : [])].map(([name = "", text = ""]) => (
        <div key={name}>
          <p class="muted">{visibleLine(name)}</p>
          <Code>{visibleText(text)}</Code>
        </div>
      ))}
    </Fold>
  );
  if (calls.length === 0) return fold;
  return (
    <>
      {fold}
      <Steps steps={calls} isCurrent={isCurrent && !result} kind="of-program" />
    </>
  );
}

/** The step being written. It has its own state, so that the rest of the story isn't redrawn ten times a second. */
function Writing({ task, lastReply, isBusy }: { task: TaskView; lastReply: number; isBusy: boolean }) {
  const partial = usePartialStep(task.id, task.state === "working");
  const step = partial && partial.after >= lastReply ? partial : undefined;
  if (task.state !== "working" || (isBusy && !step)) return null;
  return (
    <Turn title="Working…" kind="live">
      {step?.text && <Markdown text={step.text} />}
      {step?.calls.map((call, index) =>
        call.tool === "report" ? (
          <Markdown key={index} text={call.subject} />
        ) : (
          <p key={index} class="row tight">
            <Subject {...call} />
          </p>
        ),
      )}
    </Turn>
  );
}
