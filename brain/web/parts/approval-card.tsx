import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { needsInWords } from "../../../common/needs.ts";
import { exactLine } from "../../../common/visible.ts";
import { post } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action, Command } from "./actions.tsx";
import { Code } from "./basics.tsx";
import { Card } from "./cards.tsx";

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
