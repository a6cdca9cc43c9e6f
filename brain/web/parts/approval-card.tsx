import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { needsInWords } from "../../../common/needs.ts";
import { exactLine } from "../../../common/visible.ts";
import { useGet } from "../data/live.ts";
import { ApprovalAnswer } from "./approval-answer.tsx";
import { Code, Time } from "./basics.tsx";

const AskingTask = ({ id }: { id: string }) => (
  <p class="muted">
    For <a href={`#/tasks/${id}`}>{useGet<TaskView>(`/tasks/${id}`, false).value?.title ?? "a task"}</a>
  </p>
);

/** Shows everything that the job would do, never folded or truncated, above the controls for answering. */
export function ApprovalCard({ approval }: { approval: ApprovalView }) {
  const { id, machine, needs, scope, operation, folder, file, secrets = [], askedAt, settledAt } = approval;
  const texts = {
    Command: approval.command,
    Input: approval.input,
    "New content": approval.content,
    Replace: approval.oldText,
    With: approval.newText,
  };
  const notes = [
    folder && `In ${folder}`,
    file && `To ${operation} the file ${file}`,
    operation === "input" && "This types into that command, which is running already.",
    operation === "output" && "This reads that command's output.",
    secrets.length > 0 && `With the secrets ${secrets.join(", ")}`,
    approval.takesInput && "It takes input, which will need approval too.",
    approval.endsInput && "Its input ends after this.",
  ];
  return (
    <article class="card stack approval">
      <header class="row spread">
        <p class="eyebrow">Approval on {machine}</p>
        <a class="muted" href={`#/approvals/${id}`}>
          <Time at={askedAt} />
        </a>
      </header>
      <h3>
        A job {settledAt ? "asked" : "asks"} to {exactLine(needsInWords(needs))}
      </h3>
      {scope.startsWith("task_") && <AskingTask id={scope} />}
      {approval.fromOutsider && <p class="notice wait">It rests on an outsider's word, not on yours.</p>}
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
      {approval.exposedSecrets && !settledAt && (
        <p class="notice wait">
          The command gets the real value of {approval.exposedSecrets.join(", ")}, and can leak it.
        </p>
      )}
      <ApprovalAnswer approval={approval} />
    </article>
  );
}
