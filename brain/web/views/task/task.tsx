/** A task's page, in the order of a story: what was asked, what it did, what it needs, and what it changed. */

import { counted } from "../../../../common/amounts.ts";
import type { ApprovalView } from "../../../../common/api/approval-views.ts";
import type { UsageView } from "../../../../common/api/usage-views.ts";
import type { FileView, TaskView } from "../../../../common/api/views.ts";
import { type Page, post } from "../../data/api.ts";
import { spent } from "../../data/format.ts";
import { useGet } from "../../data/live.ts";
import { Action, Composer } from "../../parts/actions.tsx";
import { ApprovalCard } from "../../parts/approval-card.tsx";
import { Badge, Loaded, Section, Time, View } from "../../parts/basics.tsx";
import { AnswerBox, Card, isAsking, Resume } from "../../parts/cards.tsx";
import { Jobs } from "../../parts/jobs.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { Previews } from "../../parts/preview.tsx";
import { Changes } from "./changes.tsx";
import { type Comments, useComments } from "./comments.tsx";
import { Story } from "./story.tsx";

export function TaskPage({ id }: { id: string }) {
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
  const { id, state, machine, trust, createdAt, plan, place, changes, endedAt } = task;
  const approvals = useGet<Page<ApprovalView>>(`/approvals?scope=${id}`).value?.items ?? [];
  const files = useGet<Page<FileView>>(`/files?task=${id}`).value?.items ?? [];
  const [usage] = useGet<UsageView>(`/usage?by=task&days=10000&session=${id}`).value?.items ?? [];
  const comments = useComments(task);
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
      <Story task={task} />
      {approvals.length > 0 && <h2 class="unseen">Approvals</h2>}
      {approvals.map((approval) => (
        <ApprovalCard key={approval.id} approval={approval} />
      ))}
      <Standing task={task} />
      <Previews task={task} />
      {plan && (
        <Card label="Its plan">
          <Markdown text={plan} />
        </Card>
      )}
      {files.length > 0 && (
        <Section title="Files for you">
          <p class="row">
            {files.map((file) => (
              <a key={file.id} class="button" href={`/v1/files/${file.id}`}>
                {file.name}
              </a>
            ))}
          </p>
        </Section>
      )}
      <Message task={task} comments={comments} />
      {(changes || (!endedAt && place)) && <Changes task={task} comments={comments} />}
      <Section title="Jobs">
        <Jobs query={`task=${id}`} opensRunning />
      </Section>
    </>
  );
}

/** The task's current state, with its question or result. */
function Standing({ task }: { task: TaskView }) {
  const { state, note, machine } = task;
  if (state === "queued") return <p class="notice">It waits for its turn, or for an earlier task.</p>;
  if (state === "waiting_machine")
    return <p class="notice wait">It waits for {machine}, and then goes on by itself.</p>;
  if (state === "cancelled") return <p class="notice plain">It was cancelled. {note}</p>;
  const label = isAsking(task) ? "It asks you" : LABELS[state];
  if (!label || !note) return null;
  return (
    <div class={`standing ${state}`}>
      <Card label={label}>
        <Markdown text={note} />
        {isAsking(task) && <AnswerBox task={task} />}
        {state === "paused" && <Resume task={task} />}
      </Card>
    </div>
  );
}

const LABELS: Partial<Record<TaskView["state"], string>> = {
  paused: "Why it is paused",
  done: "Result",
  failed: "Why it failed",
};

function Message({ task, comments }: { task: TaskView; comments: Comments }) {
  if (isAsking(task) || task.machineState === "revoked") return null;
  const count = comments.written.length;
  return (
    <Composer
      isQuiet
      draft={task.id}
      label={task.endedAt ? "Say what to change" : "Tell it something"}
      verb={`${task.endedAt ? "Send back" : "Steer"}${count > 0 ? ` with ${counted(count, "comment")}` : ""}`}
      send={comments.send}
    />
  );
}
