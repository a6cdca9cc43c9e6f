/** The things that wait for the owner, each with the means to settle it. */

import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { TaskView, VerdictView } from "../../../common/api/views.ts";
import type { IncidentView, ProposalView } from "../../../common/api/watchdog-views.ts";
import { needsInWords } from "../../../common/needs.ts";
import { exactLine } from "../../../common/visible.ts";
import { post } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action, Command, Composer } from "./actions.tsx";
import { Badge, Code, type Parent, Time } from "./basics.tsx";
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

const AskingTask = ({ id }: { id: string }) => (
  <p class="muted">
    For <a href={`#/tasks/${id}`}>{useGet<TaskView>(`/tasks/${id}`, false).value?.title ?? "a task"}</a>
  </p>
);

export function ApprovalCard({ approval }: { approval: ApprovalView }) {
  const { id, machine, kind, needs, relayable, scope, operation, folder, file, secrets = [] } = approval;
  const texts = {
    Command: approval.command,
    Input: approval.input,
    "New content": approval.content,
    Replace: approval.oldText,
    With: approval.newText,
  };
  const decide = (decision: string) => () => post(`/approvals/${id}`, { decision, task: kind === "host" });
  const notes = [
    folder && `In ${folder}`,
    file && `To ${operation} the file ${file}`,
    operation === "input" && "This types into that command, which is running already.",
    operation === "output" && "This reads that command's output.",
    secrets.length > 0 && `With the secrets ${secrets.join(", ")}`,
    approval.takesInput && "It takes input, which will need approval too.",
    approval.endsInput && "Its input ends after this.",
    approval.fromOutsider && "It rests on an outsider's word, not on yours.",
  ];
  return (
    <Card label={`Approval on ${machine}`}>
      <h3>A job asks to {exactLine(needsInWords(needs))}</h3>
      {scope.startsWith("task_") && <AskingTask id={scope} />}
      {Object.entries(texts).map(
        ([name, text]) =>
          text !== undefined && (
            <div key={name}>
              <p class="muted">{name}</p>
              <Code kind="whole">{text.split("\n").map(exactLine).join("\n")}</Code>
            </div>
          ),
      )}
      {notes.map(
        (note) =>
          note && (
            <p key={note} class="muted">
              {exactLine(note)}
            </p>
          ),
      )}
      {relayable ? (
        <div class="row">
          <Action kind="primary" act={decide("approve")}>
            {kind === "host" ? "Allow for this task" : "Approve"}
          </Action>
          <Action act={decide("deny")}>Deny</Action>
        </div>
      ) : (
        <>
          <p>It can be answered only at {machine}. Type one of these there:</p>
          <Command text={`farhand-daemon approve ${id}${kind === "host" ? " --task" : ""}`} />
          <Command text={`farhand-daemon deny ${id}`} />
        </>
      )}
    </Card>
  );
}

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
