/** The things that wait for the owner, each with the means to settle it. */

import type { TaskView, VerdictView } from "../../../common/api/views.ts";
import type { IncidentView, ProposalView } from "../../../common/api/watchdog-views.ts";
import { post } from "../data/api.ts";
import { Action, Composer } from "./actions.tsx";
import { Badge, type Parent, Time } from "./basics.tsx";
import { Diff } from "./diff.tsx";
import { Markdown } from "./markdown.tsx";

export const Card = ({ label, children }: Parent & { label: string }) => (
  <article class="card stack">
    <p class="eyebrow">{label}</p>
    {children}
  </article>
);

const TaskTitle = ({ task }: { task: TaskView }) => (
  <h3>
    <a href={`#/tasks/${task.id}`}>{task.title}</a>
  </h3>
);

export const steer = (task: TaskView, text: string) => post(`/tasks/${task.id}/steer`, { text });

export function HeldCard({ task }: { task: TaskView }) {
  const isPaused = task.state === "paused";
  return (
    <Card label={isPaused ? "Paused" : "Question"}>
      <TaskTitle task={task} />
      <Markdown text={task.note ?? ""} />
      {isPaused ? (
        <div class="row">
          <Action kind="primary" act={() => steer(task, "Continue.")}>
            Resume
          </Action>
          {task.note?.includes("`farhand model ") && <a href="#/settings">Change the model or key</a>}
        </div>
      ) : (
        <Composer draft={task.id} label="Your answer" verb="Answer" send={(text) => steer(task, text)} />
      )}
    </Card>
  );
}

export async function giveVerdict(task: TaskView, verdict: string, markers = false): Promise<void> {
  const { job, changes } = await post<VerdictView>(`/tasks/${task.id}/${verdict}?wait=10&markers=${markers}`);
  if (job && !job.endedAt) throw new Error(`That is waiting for ${task.machine}, and will be done when it can be.`);
  if (job && job.exitCode !== 0) throw new Error(changes?.outcome);
}

export const ResultCard = ({ task }: { task: TaskView }) => (
  <Card label="Result to review">
    <TaskTitle task={task} />
    <p class="muted">
      {task.changes?.summary}
      {task.state === "done" ? "" : `. The task was ${task.state === "failed" ? "a failure" : task.state}.`}
    </p>
    <div class="row">
      <a class="button primary" href={`#/tasks/${task.id}`}>
        Review
      </a>
      <Action act={() => giveVerdict(task, "accept")}>Accept</Action>
    </div>
  </Card>
);

export const IncidentCard = ({ incident }: { incident: IncidentView }) => (
  <Card label={`Incident: ${incident.kind.replace("_", " ")}`}>
    <Markdown text={incident.text} />
    <p class="row muted">
      <Badge state={incident.state} />
      <Time at={incident.openedAt} />
      {incident.repairs.length > 0 && <span>Tried: {incident.repairs.join(", ").replaceAll("_", " ")}</span>}
    </p>
  </Card>
);

export function ProposalCard({ proposal: { id, target, why, diff, state, version } }: { proposal: ProposalView }) {
  const decide = (decision: string) => () => post(`/proposals/${id}`, { decision });
  return (
    <Card label="Proposal">
      <h3>A change to {target}</h3>
      <p class="plain">{why}</p>
      <Diff text={diff} />
      <div class="row">
        {state === "open" ? (
          <>
            <Action kind="primary" act={decide("approve")}>
              Approve
            </Action>
            <Action act={decide("reject")}>Reject</Action>
          </>
        ) : (
          <Badge state={state}>
            {state.replace("_", " ")}
            {version && `, version ${version}`}
          </Badge>
        )}
        {state === "applied" && <Action act={decide("rollback")}>Roll back</Action>}
      </div>
    </Card>
  );
}

export function TaskList({ tasks }: { tasks: TaskView[] }) {
  return (
    <ul class="list">
      {tasks.map(({ id, title, state, machine, note, createdAt, changes }) => (
        <li key={id}>
          <a class="entry" href={`#/tasks/${id}`}>
            <span class="row spread tight">
              <strong class="clip">{title}</strong>
              {changes?.review === "pending" ? <Badge state="open">to review</Badge> : <Badge state={state} />}
            </span>
            <span class="muted clip">
              {machine} · <Time at={createdAt} />
              {note && ` · ${note.slice(0, 200).replace(/`|\*\*|^#+ /gm, "")}`}
            </span>
          </a>
        </li>
      ))}
    </ul>
  );
}
