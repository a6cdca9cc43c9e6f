/** The footer of an approval's card: the controls for answering, or the status of the answer. */
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { Decision } from "../../../common/passkeys.ts";
import { post } from "../data/api.ts";
import { credentialsHere, passkeyObstacle, signDecision } from "../data/passkeys.ts";
import { Action, Command } from "./actions.tsx";
import { Badge, Failure, Fold } from "./basics.tsx";
import { Markdown } from "./markdown.tsx";

type Props = { approval: ApprovalView };

export function ApprovalAnswer({ approval }: Props) {
  const { id, machine, relayable, signable, decision, settledAt, refusal, needs } = approval;
  if (settledAt) return <Settled approval={approval} />;
  if (decision) return <OnItsWay approval={approval} />;
  if (relayable) return <Buttons approval={approval} />;
  const obstacle = passkeyObstacle();
  if (signable && !obstacle && credentialsHere(signable.passkeys).length > 0) {
    return (
      <>
        <Failure text={refusal && `${machine} refused the last answer: ${refusal}.`} />
        <Buttons approval={approval} />
        <Fold title={`Or answer at ${machine}`}>
          <Commands approval={approval} />
        </Fold>
      </>
    );
  }
  const elsewhere = signable?.passkeys.findLast(({ origin }) => origin !== location.origin)?.origin;
  return (
    <>
      <p>
        It can be answered only at {machine}
        {signable && ", or with your passkey"}. Type one of these there:
      </p>
      <Commands approval={approval} />
      {needs.includes("unconfined") ? (
        <p class="muted">No passkey can approve a job that has your whole account.</p>
      ) : elsewhere ? (
        <p>
          Your passkey works only at <a href={`${elsewhere}/#/approvals/${id}`}>{elsewhere}</a>.
        </p>
      ) : signable && obstacle ? (
        <Markdown text={obstacle} />
      ) : (
        <p class="muted">
          To answer for sandboxed jobs from a phone, <a href="#/settings?section=Passkeys">add a passkey</a>.
        </p>
      )}
    </>
  );
}

function Buttons({ approval: { id, kind, signable, jobState } }: Props) {
  const answer = (decision: Decision) => async () => {
    const signature = signable && (await signDecision(signable, decision));
    const task = decision === "approve_for_task";
    await post(`/approvals/${id}`, { decision: task ? "approve" : decision, task, signature });
  };
  return (
    <>
      <div class="answers">
        <Action kind="primary" act={answer(kind === "host" ? "approve_for_task" : "approve")}>
          {kind === "host" ? "Allow for this task" : "Approve"}
        </Action>
        {kind === "host" && jobState === "running" && <Action act={answer("approve")}>Allow once</Action>}
        <Action act={answer("deny")}>Deny</Action>
      </div>
      {signable && <p class="muted">Your passkey signs the answer.</p>}
    </>
  );
}

const Commands = ({ approval: { id, kind } }: Props) => (
  <>
    <Command text={`farhand-daemon approve ${id}${kind === "host" ? " --task" : ""}`} />
    <Command text={`farhand-daemon deny ${id}`} />
  </>
);

const OnItsWay = ({ approval: { machine, machineOnline, decision } }: Props) => (
  <div class="notice busy" role="status">
    <p>
      <strong>
        {decision === "deny" ? "Denied" : "Approved"}, waiting for {machine}
      </strong>
    </p>
    {!machineOnline && <p>It is offline, and gets your answer when it is back.</p>}
  </div>
);

/** Shows only the job's state as the outcome, because the machine doesn't say which answer reached it first. */
const Settled = ({ approval: { jobState } }: Props) => (
  <p class="notice" role="status">
    This no longer waits for an answer.{" "}
    {jobState && (
      <>
        The job: <Badge state={jobState} />
      </>
    )}
  </p>
);
