import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { JobView } from "../../../common/api/views.ts";
import { SHELL_LINE } from "../../../common/shell-line.ts";
import { visibleLine } from "../../../common/visible.ts";
import { get, type Page, post } from "../data/api.ts";
import { useLoad } from "../data/live.ts";
import { Action } from "./actions.tsx";
import { Badge, Empty, Fold, Loaded } from "./basics.tsx";

const LISTED = 100;
const MAX_IN_USE = 10;

/** Loads the newest jobs, plus any older ones that are still running or that the owner is using. */
async function loadJobs(query: string, inUse: string[]) {
  const { items, next } = await get<Page<JobView>>(`/jobs?limit=${LISTED}&${query}`);
  const open = next ? (await get<Page<JobView>>(`/jobs?limit=${LISTED}&open=true&${query}`)).items : [];
  const byId = new Map([...items, ...open].map((job) => [job.id, job]));
  for (const id of inUse) if (!byId.has(id)) byId.set(id, await get(`/jobs/${id}`));
  const jobs = [...byId.values()].filter(({ kind, chore }) => !chore && !["input", "output", "resize"].includes(kind));
  return { jobs: jobs.sort((one, other) => other.createdAt.localeCompare(one.createdAt)), hasOlder: Boolean(next) };
}

/** Scrolls the page so that the focused part of a list stays where it is as rows are added above it. */
function useSteadyFocus() {
  const list = useRef<HTMLDivElement>(null);
  const focused = list.current?.contains(document.activeElement) ? document.activeElement?.closest("details") : null;
  const before = focused?.getBoundingClientRect().top ?? 0;
  useLayoutEffect(() => {
    focused?.closest("main")?.scrollBy(0, focused.getBoundingClientRect().top - before);
  });
  return list;
}

/** Lists jobs, newest first. `query` selects those of a task or a machine. A machine's list also offers a shell. */
export function Jobs({ query, opensRunning = false }: { query: string; opensRunning?: boolean }) {
  const [inUse, setInUse] = useState<string[]>([]);
  const [shell, setShell] = useState<string>();
  const use = (id: string) => setInUse((ids) => (ids.includes(id) ? ids : [id, ...ids].slice(0, MAX_IN_USE)));
  const loaded = useLoad(query, () => loadJobs(query, inUse));
  const list = useSteadyFocus();
  const machine = new URLSearchParams(query).get("machine");
  async function openShell() {
    const { id } = await post<JobView>("/jobs", { machine, command: SHELL_LINE, pty: true });
    use(id);
    setShell(id);
  }
  return (
    <>
      {machine && (
        <div class="row">
          <Action act={openShell}>Open a shell</Action>
        </div>
      )}
      <Loaded from={loaded}>
        {({ jobs, hasOlder }) => {
          if (jobs.length === 0 && !hasOlder) return <Empty>No jobs yet.</Empty>;
          // Don't open a new job while the owner is using a running one. It would take one of the browser's few
          // connections.
          const isUsingOne = jobs.some(({ id, endedAt }) => !endedAt && inUse.includes(id));
          const newest = jobs.find(({ endedAt, kind }) => !endedAt && kind === "command");
          const opened = opensRunning && !isUsingOne ? newest?.id : undefined;
          return (
            <div class="list" ref={list}>
              {jobs.map((job) => (
                <Job
                  key={job.id}
                  job={job}
                  opens={job.id === opened || inUse.includes(job.id)}
                  takesFocus={job.id === shell}
                  onUse={() => use(job.id)}
                />
              ))}
              {hasOlder && (
                <p class="muted">
                  Older ones are in <code>farhand jobs</code>.
                </p>
              )}
            </div>
          );
        }}
      </Loaded>
    </>
  );
}

function Job({ job, opens, takesFocus, onUse }: { job: JobView; opens: boolean; takesFocus: boolean; onUse(): void }) {
  const { kind, summary, state, exitCode, reason, stopping } = job;
  // A job that ends while its row is open stays open.
  const [wasOpen, setWasOpen] = useState(false);
  if (!job.endedAt && wasOpen !== opens) setWasOpen(opens);
  const title = (
    <>
      <code class="clip">
        {kind === "command" ? "" : `${kind} `}
        {summary === SHELL_LINE ? "bash" : visibleLine(summary)}
      </code>
      {state === "exited" ? (
        <Badge state={exitCode ? "failed" : "done"}>{exitCode ? `exit ${exitCode}` : "ok"}</Badge>
      ) : (
        <Badge state={stopping ? "stopping" : state} />
      )}
    </>
  );
  return (
    <Fold title={title} opens={opens || (job.endedAt !== undefined && wasOpen)}>
      {reason && <p class="muted plain">{reason}</p>}
      <div class="stack" onFocusIn={onUse} onWheelCapture={onUse} onTouchStart={onUse}>
        <Output job={job} takesFocus={takesFocus} />
      </div>
    </Fold>
  );
}

function Output(props: { job: JobView; takesFocus: boolean }) {
  return (
    <Loaded from={useLoad("terminal", () => import("./terminal.tsx"), false)}>
      {({ Terminal }) => <Terminal {...props} />}
    </Loaded>
  );
}
