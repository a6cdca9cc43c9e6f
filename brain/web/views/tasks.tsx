import { useState } from "preact/hooks";
import { counted } from "../../../common/amounts.ts";
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { UsageView } from "../../../common/api/usage-views.ts";
import type { FileView, JobView, TaskView } from "../../../common/api/views.ts";
import { type Page, post, request } from "../data/api.ts";
import { spent } from "../data/format.ts";
import { useGet, useLoad } from "../data/live.ts";
import { Action, Composer } from "../parts/actions.tsx";
import { ApprovalCard } from "../parts/approval-card.tsx";
import { Badge, Empty, Loaded, Section, Time, View } from "../parts/basics.tsx";
import { giveVerdict, steer, TaskList } from "../parts/cards.tsx";
import { Diff } from "../parts/diff.tsx";
import { Jobs } from "../parts/jobs.tsx";
import { Markdown } from "../parts/markdown.tsx";

const NOTE_TITLES: Partial<Record<TaskView["state"], string>> = {
  waiting_user: "It needs you",
  paused: "Why it is paused",
  done: "Result",
  failed: "Why it failed",
};

export function Tasks({ after }: { after: string | null }) {
  return (
    <View title="Tasks">
      <Loaded from={useGet<Page<TaskView>>(`/tasks?limit=50${after ? `&after=${encodeURIComponent(after)}` : ""}`)}>
        {({ items, next }) => (
          <>
            {items.length > 0 ? (
              <TaskList tasks={items} />
            ) : (
              <Empty>
                No tasks yet. Ask for something on <a href="#/">Home</a>.
              </Empty>
            )}
            {next && <a href={`#/tasks?after=${next}`}>Older tasks</a>}
          </>
        )}
      </Loaded>
    </View>
  );
}

export function Task({ id }: { id: string }) {
  const loading = useGet<TaskView>(`/tasks/${id}`);
  const stop = (
    <Action kind="danger" confirm="Stop this task and its commands?" act={() => post(`/tasks/${id}/stop`)}>
      Stop
    </Action>
  );
  const actions = loading.value && (
    <>
      <a class="button" href={`#/trajectory/${id}`}>
        Trajectory
      </a>
      {!loading.value.endedAt && stop}
    </>
  );
  return (
    <View title={loading.value?.title ?? "Task"} actions={actions}>
      <Loaded from={loading}>{(task) => <Details task={task} />}</Loaded>
    </View>
  );
}

function Details({ task }: { task: TaskView }) {
  const { id, state, machine, trust, createdAt, note, plan, brief, place, changes, endedAt } = task;
  const approvals = useGet<Page<ApprovalView>>(`/approvals?scope=${id}`).value?.items ?? [];
  const files = useGet<Page<FileView>>(`/files?task=${id}`).value?.items ?? [];
  const [usage] = useGet<UsageView>(`/usage?by=task&days=10000&session=${id}`).value?.items ?? [];
  return (
    <>
      <p class="row muted">
        <Badge state={state} />
        <span>
          On {machine}, <Time at={createdAt} />
        </span>
        {usage && (
          <span>
            {spent(usage)} in {counted(usage.calls, "call")}
          </span>
        )}
        {trust === "outsider" && <span>Rests on an outsider's word</span>}
      </p>
      {approvals.map((approval) => !approval.decision && <ApprovalCard key={approval.id} approval={approval} />)}
      {note && (
        <Section title={NOTE_TITLES[state] ?? "Progress"}>
          <Markdown text={note} />
        </Section>
      )}
      <Composer
        draft={id}
        label={endedAt ? "Say what to change" : "Steer it, or answer it"}
        verb={endedAt ? "Send back" : "Steer"}
        send={(text) => steer(task, text)}
      />
      {(changes || (!endedAt && place)) && <Changes task={task} />}
      {files.length > 0 && (
        <Section title="Files">
          <p class="row">
            {files.map((file) => (
              <a key={file.id} href={`/v1/files/${file.id}`}>
                {file.name}
              </a>
            ))}
          </p>
        </Section>
      )}
      {plan && (
        <Section title="Plan">
          <Markdown text={plan} />
        </Section>
      )}
      <Section title="Brief">
        <Markdown text={brief} />
      </Section>
      <Section title="Jobs">
        <Jobs query={`task=${id}`} opensRunning />
      </Section>
    </>
  );
}

function Changes({ task }: { task: TaskView }) {
  const { id, changes, place } = task;
  // Each look is a job on the machine, so only a result that awaits review is fetched unasked.
  const [looks, setLooks] = useState(0);
  const [wasPending, setWasPending] = useState(false);
  if (changes?.review === "pending" && !wasPending) setWasPending(true);
  const isShown = looks > 0 || wasPending;
  const verdict = (name: string) => () => giveVerdict(task, name);
  const isRepository = place && place.kind !== "scratch";
  return (
    <Section title="Changes">
      {changes && (
        <p class="muted">
          {changes.summary} · {changes.review === "pending" ? "awaiting your review" : changes.review}
          {changes.applied && ` · in ${place?.origin}`}
        </p>
      )}
      {changes?.reverted && <p class="failure">They take out your own uncommitted changes to {changes.reverted}.</p>}
      {isShown && <TaskDiff id={id} version={`${looks} ${task.endedAt} ${changes?.summary}`} />}
      <div class="row">
        {changes?.review === "pending" && (
          <Action kind="primary" act={verdict("accept")}>
            Accept
          </Action>
        )}
        {changes && isRepository && !changes.applied && <Action act={verdict("apply")}>Apply</Action>}
        {changes?.undoable && isRepository && <Action act={verdict("undo")}>Undo</Action>}
        {changes?.conflicts && (
          <>
            <Action act={verdict("resolve")}>Have it resolve the conflicts</Action>
            <Action act={() => giveVerdict(task, "accept", true)}>Accept with markers</Action>
          </>
        )}
        {changes?.review === "pending" && !changes.applied && (
          <Action kind="danger" confirm="Give these changes up?" act={verdict("discard")}>
            Discard
          </Action>
        )}
        {place && (!isShown || !changes) && (
          <button type="button" onClick={() => setLooks(looks + 1)}>
            {isShown ? "Refresh the diff" : "Show the diff"}
          </button>
        )}
      </div>
    </Section>
  );
}

function TaskDiff({ id, version }: { id: string; version: string }) {
  const started = useLoad(version, () => post<JobView>(`/tasks/${id}/diff?wait=5`), false);
  return <Loaded from={started}>{(job) => <JobDiff id={job.id} />}</Loaded>;
}

function JobDiff({ id }: { id: string }) {
  const diff = useLoad<{ job: JobView; text?: string }>(id, async (last) => {
    if (last?.job.endedAt) return last;
    const job: JobView = await (await request(`/jobs/${id}`)).json();
    return { job, text: job.endedAt && (await (await request(`/jobs/${id}/output`)).text()) };
  });
  return (
    <Loaded from={diff}>
      {({ job, text }) => {
        if (text === undefined) return <Empty>The diff is waiting for {job.machine}.</Empty>;
        if (job.exitCode !== 0) return <p class="failure plain">{job.reason ?? text}</p>;
        return text ? <Diff text={text} /> : <Empty>No file has changed.</Empty>;
      }}
    </Loaded>
  );
}
