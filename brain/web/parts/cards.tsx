/** Cards for the things that are waiting for the owner, each with the controls to deal with it. */

import type { TaskView } from "../../../common/api/views.ts";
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

export const isAsking = ({ state, awaitsApproval }: TaskView) => state === "waiting_user" && !awaitsApproval;

/** Each question has its own draft, even if its text is the same as the previous question's. */
export const AnswerBox = ({ task }: { task: TaskView }) => (
  <Composer
    draft={`answer ${task.id} ${task.instructions} ${task.note?.slice(0, 200)}`}
    label="Your answer"
    verb="Answer"
    send={(text) => steer(task, text)}
  />
);

/** Resumes a paused task. Steering renews the task's own spending cap, but the daily cap needs its own request. */
export const Resume = ({ task }: { task: TaskView }) => (
  <div class="row">
    {task.cap === "day" ? (
      <Action kind="primary" act={() => post("/usage/renew")}>
        Renew today's cap and resume
      </Action>
    ) : (
      <Action kind="primary" act={() => steer(task, "Continue.")}>
        {task.cap === "task" ? "Renew its cap and resume" : "Resume"}
      </Action>
    )}
    {task.cap && <a href="#/usage">See what was spent</a>}
    {task.note?.includes("`farhand model ") && <a href="#/settings">Change the model or key</a>}
  </div>
);

export function HeldCard({ task }: { task: TaskView }) {
  const isPaused = task.state === "paused";
  return (
    <Card label={isPaused ? "Paused" : "Question"}>
      <TaskTitle task={task} />
      <Markdown text={task.note ?? ""} />
      {isPaused ? <Resume task={task} /> : <AnswerBox task={task} />}
    </Card>
  );
}

/** This card has no Accept button, because it doesn't show the changes that would be accepted. */
export const ResultCard = ({ task }: { task: TaskView }) => (
  <Card label={task.state === "done" ? "Result to review" : `Changes of a ${task.state} task`}>
    <TaskTitle task={task} />
    <p class="muted">
      {task.changes?.summary}
      {task.machineState === "revoked" && `, on ${task.machine}, which was revoked`}
    </p>
    <div class="row">
      <a class="button primary" href={`#/tasks/${task.id}`}>
        Review
      </a>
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
      {tasks.map(({ id, title, state, machine, note, place, createdAt, endedAt, changes }) => {
        const facts = [place?.kind !== "scratch" && place?.origin.split(/[/\\]/).at(-1), machine, changes?.summary];
        return (
          <li key={id}>
            <a class="entry" href={`#/tasks/${id}`}>
              <span class="row spread tight">
                <strong class="clip">{title}</strong>
                <span class="task-marks">
                  {(state !== "done" || !changes) && <Badge state={state} />}
                  {changes?.review === "pending" && <Badge state="open">to review</Badge>}
                  {changes?.review === "accepted" && <Badge state="done">accepted</Badge>}
                  {changes?.review === "discarded" && <Badge state="discarded" />}
                </span>
              </span>
              {note && <span class="clip">{note.slice(0, 200).replace(/`|\*\*|^#+ /gm, "")}</span>}
              <span class="muted clip">
                <Time at={endedAt ?? createdAt} /> · {facts.filter(Boolean).join(" · ")}
              </span>
            </a>
          </li>
        );
      })}
    </ul>
  );
}
