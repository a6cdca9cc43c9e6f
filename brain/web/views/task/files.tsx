/** Every changed file: first as a list, and then each with its lines. Those that came without lines start folded. */
import { Fragment } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { counted } from "../../../../common/amounts.ts";
import type { ChangedFileView as File, HunkView } from "../../../../common/api/review-views.ts";
import { visibleLine } from "../../../../common/visible.ts";
import { messageOf } from "../../data/api.ts";
import { askReview, type Source } from "../../data/review.ts";
import { Action } from "../../parts/actions.tsx";
import { Failure } from "../../parts/basics.tsx";
import { useColourer } from "../../parts/syntax.tsx";
import type { Comments } from "./comments.tsx";
import { Hunk } from "./hunk.tsx";

/** How many rows and cards are drawn at first, and how many each press of "more" adds. */
const AT_ONCE = { rows: 2000, cards: 100 };
const FILTER_FROM = 12;
const TYPES: Record<string, string> = { "120": "link", "160": "submodule", "40": "folder" };

interface Props {
  source: Source;
  comments: Comments;
  /** Set where files can be undone one by one. */
  undo?: ((paths: string[]) => Promise<unknown>) | undefined;
}

export function Files({ files, autorun = [], ...props }: Props & { files: File[]; autorun?: string[] }) {
  const [filter, setFilter] = useState("");
  const [limits, setLimits] = useState(AT_ONCE);
  /** The files that were picked from the list, the latest last. */
  const [picked, setPicked] = useState<string[]>([]);
  const word = filter.trim().toLowerCase();
  const matching = word ? files.filter(({ path }) => path.toLowerCase().includes(word)) : files;
  const cards = matching.filter(({ path }, index) => index < limits.cards || picked.includes(path));
  const more = (what: keyof typeof AT_ONCE, left: number, words: string) =>
    left > 0 && (
      <button type="button" onClick={() => setLimits({ ...limits, [what]: limits[what] + AT_ONCE[what] })}>
        {words} ({left.toLocaleString("en")} left)
      </button>
    );
  return (
    <>
      {files.length >= FILTER_FROM && (
        <input
          type="search"
          aria-label="Filter the files"
          placeholder={`Filter ${counted(files.length, "file")}`}
          onInput={({ currentTarget }) => setFilter(currentTarget.value)}
        />
      )}
      {word && (
        <p class="muted" role="status">
          {matching.length} of {counted(files.length, "file")} shown. A verdict covers them all.
        </p>
      )}
      {files.length > 1 && matching.length > 0 && (
        <ul class="file-list" aria-label="Changed files">
          {matching.slice(0, limits.rows).map((file) => (
            <li key={file.path}>
              <button type="button" onClick={() => setPicked([...picked, file.path])}>
                <Title file={file} isAutorun={autorun.includes(file.path)} />
              </button>
            </li>
          ))}
        </ul>
      )}
      {more("rows", matching.length - limits.rows, "List more files")}
      {cards.map((file) => (
        <FileCard
          key={file.path}
          file={file}
          isAutorun={autorun.includes(file.path)}
          pick={picked.at(-1) === file.path ? picked.length : 0}
          {...props}
        />
      ))}
      {more("cards", matching.length - cards.length, "Show more files")}
    </>
  );
}

const typeOf = (mode: string) => TYPES[mode.slice(0, mode.length === 5 ? 2 : 3)] ?? "file";

/** What is special about a file, in a few words each. */
function traitsOf({ oldMode, newMode, binary }: File): string[] {
  const [before, after] = [typeOf(oldMode || newMode), typeOf(newMode || oldMode)];
  const [was, is] = [oldMode, newMode].map((mode) => Number.parseInt(mode || "0", 8) & 0o7777);
  const traits = [
    before !== after ? `${before} → ${after}` : after !== "file" && after,
    before === after && oldMode && newMode && was !== is && `mode ${was?.toString(8)} → ${is?.toString(8)}`,
    after === "file" && !oldMode && (is ?? 0) & 0o111 && "executable",
    binary && "binary",
  ];
  return traits.flatMap((trait) => trait || []);
}

function Title({ file, isAutorun }: { file: File; isAutorun: boolean }) {
  const { path, oldPath, status, added, removed } = file;
  return (
    <>
      <span class={`status ${status}`}>{status.replace("_", " ")}</span>
      <span class="path">
        <code>{oldPath ? `${oldPath} → ${path}` : path}</code>
        {isAutorun && <span class="badge wait">runs by itself</span>}
        {traitsOf(file).map((trait) => (
          <span key={trait} class="badge">
            {trait}
          </span>
        ))}
      </span>
      <span class="counts">
        {added > 0 && <span class="plus">+{added}</span>} {removed > 0 && <span class="minus">−{removed}</span>}
      </span>
    </>
  );
}

/** `pick` changes each time that the file is picked from the list. */
function FileCard({ file, isAutorun, pick, ...props }: Props & { file: File; isAutorun: boolean; pick: number }) {
  const { path, oldPath, lineCount, hunks, remarks, binary } = file;
  const paths = oldPath ? [oldPath, path] : [path];
  const { source, comments, undo } = props;
  const hasComments = comments.all.some((one) => one.path === path && one.commit === source.commit);
  const [isOpen, setOpen] = useState(hunks.length > 0 || lineCount === 0 || hasComments);
  const [wasOpened, setWasOpened] = useState(false);
  if (isOpen && !wasOpened) setWasOpened(true);
  const summary = useRef<HTMLElement>(null);
  useEffect(() => {
    if (!pick) return;
    setOpen(true);
    summary.current?.parentElement?.scrollIntoView();
    summary.current?.focus({ preventScroll: true });
  }, [pick]);
  const words =
    remarks.length > 0 || lineCount > 0
      ? remarks
      : [binary ? "Git treats it as binary, so its content isn't shown." : "No line changes."];
  return (
    <details class="file" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary ref={summary}>
        <Title file={file} isAutorun={isAutorun} />
      </summary>
      {words.map((remark) => (
        <p key={remark} class="muted">
          {visibleLine(remark)}
        </p>
      ))}
      {wasOpened && lineCount > 0 && <Lines file={file} {...props} />}
      {undo && !paths.join().includes("\\") && (
        <div class="row">
          <Action
            act={() => undo(paths)}
            confirm={`Undo the changes to ${paths.join(" and ")}, and any edits of yours that conflict?`}
          >
            Undo this file
          </Action>
        </div>
      )}
    </details>
  );
}

function Lines({ file: { path, hunks: first, lineCount }, source, comments }: Props & { file: File }) {
  const [hunks, setHunks] = useState(first);
  const [state, setState] = useState<{ isLoading?: boolean; error?: string }>({});
  const colourer = useColourer(path);
  const shown = hunks.reduce((sum, { lines }) => sum + lines.length, 0);
  async function loadMore() {
    setState({ isLoading: true });
    try {
      const { files } = await askReview(source, { path, skip: shown });
      setHunks([...hunks, ...files.flatMap((file) => file.hunks)]);
      setState({});
    } catch (error) {
      setState({ error: messageOf(error) });
    }
  }
  useEffect(() => {
    if (shown === 0) void loadMore();
  }, []);
  const endOf = ({ newStart, lines }: HunkView) => newStart + lines.filter((line) => /^[ +]/.test(line)).length;
  return (
    <>
      {hunks.map((hunk, index) => {
        const previous = hunks[index - 1];
        const skipped = hunk.newStart - (previous ? Math.max(1, endOf(previous)) : 1);
        return (
          <Fragment key={index}>
            {skipped > 0 && (
              <p class="gap clip">
                {counted(skipped, "unchanged line")} <code>{visibleLine(hunk.heading)}</code>
              </p>
            )}
            <Hunk hunk={hunk} file={{ path, commit: source.commit }} colourer={colourer} comments={comments} />
          </Fragment>
        );
      })}
      {shown < lineCount && (
        <div class="row">
          {state.isLoading ? (
            <p class="muted loading" role="status">
              Loading…
            </p>
          ) : (
            <button type="button" onClick={loadMore}>
              Show more lines ({(lineCount - shown).toLocaleString("en")} left)
            </button>
          )}
          <Failure text={state.error} />
        </div>
      )}
    </>
  );
}
