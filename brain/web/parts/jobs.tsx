import { useRef } from "preact/hooks";
import type { JobView } from "../../../common/api/views.ts";
import { visibleLine } from "../../../common/visible.ts";
import type { Page } from "../data/api.ts";
import { useGet, useLoad } from "../data/live.ts";
import { Badge, Empty, Fold, Loaded } from "./basics.tsx";

const LISTED = 100;

/** `query` picks a task's or a machine's. Newest first. */
export function Jobs({ query, opensRunning = false }: { query: string; opensRunning?: boolean }) {
  return (
    <Loaded from={useGet<Page<JobView>>(`/jobs?limit=${LISTED}&${query}`)}>
      {({ items, next }) => {
        const jobs = items.filter(({ kind, chore }) => !chore && !["input", "output", "resize"].includes(kind));
        if (jobs.length === 0 && !next) return <Empty>No jobs yet.</Empty>;
        const newest = jobs.find(({ endedAt, kind }) => !endedAt && kind === "command");
        return (
          <div class="list">
            {jobs.map((job) => (
              <Job key={job.id} job={job} isNewest={opensRunning && job === newest} />
            ))}
            {next && (
              <p class="muted">
                Older ones are in <code>farhand jobs</code>.
              </p>
            )}
          </div>
        );
      }}
    </Loaded>
  );
}

function Job({ job, isNewest }: { job: JobView; isNewest: boolean }) {
  const { kind, summary, state, exitCode, reason, stopping } = job;
  // One that ends while it is watched stays open.
  const isWatched = useRef(false);
  if (!job.endedAt) isWatched.current = isNewest;
  const title = (
    <>
      <code class="clip">
        {kind === "command" ? "" : `${kind} `}
        {visibleLine(summary)}
      </code>
      {state === "exited" ? (
        <Badge state={exitCode ? "failed" : "done"}>{exitCode ? `exit ${exitCode}` : "ok"}</Badge>
      ) : (
        <Badge state={stopping ? "stopping" : state} />
      )}
    </>
  );
  return (
    <Fold title={title} opens={isWatched.current}>
      {reason && <p class="muted plain">{reason}</p>}
      <Output job={job} />
    </Fold>
  );
}

function Output({ job }: { job: JobView }) {
  return (
    <Loaded from={useLoad("terminal", () => import("./terminal.tsx"), false)}>
      {({ Terminal }) => <Terminal job={job} />}
    </Loaded>
  );
}
