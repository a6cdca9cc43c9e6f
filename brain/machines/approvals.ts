import type { Signature } from "../../common/api/approval-views.ts";
import { Answer_Decision, type Approval as WireApproval } from "../../common/gen/farhand/v1/link_pb.ts";
import { ID_PATTERN, MAX_OPEN_APPROVALS, MAX_REASON_LENGTH } from "../../common/limits.ts";
import { isHostNeed } from "../../common/needs.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Decision, Row } from "../store/tables.ts";
import type { Frame, LinkRef } from "./dispatch.ts";
import { findJob, publishJob } from "./jobs.ts";
import { inSigningOrder, requireFitting, signatureFrame } from "./signatures.ts";

/**
 * The brain's copy of the approvals that wait for the owner on each machine. The machine holds the originals, and
 * decides.
 */

const MAX_NEEDS = 128;
const MAX_NEED_LENGTH = 300;
const MAX_PATH_LENGTH = 8192;
const MAX_CHALLENGE_LENGTH = 100;
const SETTLED_LIFE_MS = 24 * 60 * 60_000;

const DECISIONS: Record<Decision, Answer_Decision> = {
  approve: Answer_Decision.APPROVE,
  approve_for_task: Answer_Decision.APPROVE_FOR_TASK,
  deny: Answer_Decision.DENY,
};

export const needsOf = ({ needs }: Pick<Row<"approvals">, "needs">): string[] => JSON.parse(needs);

/** Whether the machine accepts an answer from the brain without a passkey's signature. */
export const takesBrainsWord = ({ relayable, challenge }: Pick<Row<"approvals">, "relayable" | "challenge">) =>
  relayable === 1 && challenge === "";

/** The columns that say how the machine takes an answer through the brain. */
const termsOf = ({ relayable, challenge, refusal }: WireApproval) => ({
  relayable: relayable || challenge ? (1 as const) : (0 as const),
  challenge,
  refusal: refusal.slice(0, MAX_REASON_LENGTH),
});

/**
 * Joins each approval only to a job of the same machine, so that one machine can't raise approvals for another's work.
 */
export function approvalRows(db: Db) {
  return db
    .selectFrom("approvals")
    .innerJoin("jobs", (on) =>
      on.onRef("jobs.id", "=", "approvals.jobId").onRef("jobs.machineId", "=", "approvals.machineId"),
    )
    .innerJoin("machines", "machines.id", "approvals.machineId")
    .where("revokedAt", "is", null);
}

export const openApprovals = (db: Db) => approvalRows(db).where("settledAt", "is", null);

/** Updates the rows to match the machine's complete list of open approvals. */
export async function mirrorApprovals(tx: Tx, { machineId }: LinkRef, listed: WireApproval[]): Promise<void> {
  if (listed.length > 2 * MAX_OPEN_APPROVALS || !listed.every(isSound)) {
    throw new Rejection("invalid", "its list of approvals is malformed or too long");
  }
  const open = await tx.db
    .selectFrom("approvals")
    .selectAll()
    .where("machineId", "=", machineId)
    .where("settledAt", "is", null)
    .execute();
  for (const row of open) {
    const current = listed.find(({ id }) => id === row.id);
    const change = tx.db.updateTable("approvals").where("id", "=", row.id);
    if (!current) {
      await change.set({ settledAt: tx.now }).execute();
      await publish(tx, row, "settled");
    } else if (termsOf(current).relayable !== row.relayable || current.challenge !== row.challenge) {
      // Clear the answer. One that the machine won't accept now must not take effect under a later policy.
      await change.set({ ...termsOf(current), decision: null, signature: null, sentOn: null }).execute();
      await hintTask(tx, row.jobId);
    }
  }
  for (const fresh of listed) if (!open.some(({ id }) => id === fresh.id)) await add(tx, machineId, fresh);
}

function isSound({ id, jobId, needs, path, challenge }: WireApproval): boolean {
  const needsFit =
    needs.length > 0 && needs.length <= MAX_NEEDS && needs.every((need) => need.length <= MAX_NEED_LENGTH);
  const textsFit = path.length <= MAX_PATH_LENGTH && challenge.length <= MAX_CHALLENGE_LENGTH;
  return ID_PATTERN.test(id) && ID_PATTERN.test(jobId) && needsFit && textsFit;
}

async function add(tx: Tx, machineId: string, listed: WireApproval): Promise<void> {
  const { id, jobId, needs, path } = listed;
  // A settled approval can come back, if the machine's journal was restored from a copy.
  await tx.db.deleteFrom("approvals").where("id", "=", id).where("machineId", "=", machineId).execute();
  const kind = needs.some(isHostNeed) ? "host" : "job";
  const row = await tx.db
    .insertInto("approvals")
    .values({
      id,
      machineId,
      jobId,
      kind,
      needs: JSON.stringify(needs),
      path,
      ...termsOf(listed),
      askedAt: tx.now,
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!row) return;
  await publish(tx, row, "open");
  if (kind === "host") return;
  // The job's own report follows, but clients should never see the approval without the job's new state.
  const job = await tx.db
    .updateTable("jobs")
    .set({ state: "awaiting_approval" })
    .where("id", "=", jobId)
    .where("machineId", "=", machineId)
    .where("state", "=", "queued")
    .returningAll()
    .executeTakeFirst();
  if (job) publishJob(tx, job);
}

async function publish(tx: Tx, row: Row<"approvals">, state: "open" | "settled"): Promise<void> {
  const job = await findJob(tx.db, row.jobId);
  if (job?.machineId !== row.machineId) return;
  tx.publish({ type: "approval", id: row.id, job: job.id, scope: job.scope, needs: needsOf(row), state });
  tx.hint(`task:${job.scope}`);
}

/** Rechecks the job's task, which waits for its owner only while an approval has no answer. */
async function hintTask(tx: Tx, jobId: string): Promise<void> {
  const job = await findJob(tx.db, jobId);
  if (job) tx.hint(`task:${job.scope}`);
}

/**
 * Only the API and the owner's own chat messages may call this. No tool may, because a model must never approve its own
 * work.
 */
export async function answerApproval(tx: Tx, id: string, decision: Decision, signed?: Signature): Promise<void> {
  const approval = await approvalRows(tx.db)
    .selectAll("approvals")
    .select(["name", "info", "endedAt"])
    .where("approvals.id", "=", id)
    .executeTakeFirst();
  if (!approval) throw new Rejection("not_found", `There is no approval "${id}". \`farhand approvals\` lists them.`);
  const { name, kind, machineId } = approval;
  const signature = approval.challenge ? signed : undefined;
  if (!takesBrainsWord(approval) && !signature) {
    const command = `farhand-daemon ${decision === "deny" ? "deny" : "approve"} ${id}`;
    const orPasskey = approval.challenge ? " Or answer with your passkey, in the dashboard." : "";
    const message = `${name} takes this answer only from someone at it. Run \`${command}\` there.${orPasskey}`;
    throw new Rejection("forbidden", message);
  }
  if (approval.decision === decision) return;
  if (approval.decision || approval.settledAt !== null) {
    throw new Rejection("conflict", `Approval ${id} has already been answered, or has lapsed.`);
  }
  if (decision === "approve_for_task" && kind === "job") {
    throw new Rejection("invalid", "Only a host can be approved for a task. A job is approved exactly as it is, once.");
  }
  if (decision === "approve" && kind === "host" && approval.endedAt !== null) {
    throw new Rejection("conflict", "The job that asked has ended. Approve the host for its task instead (--task).");
  }
  if (signature) await requireFitting(tx.db, approval, decision, signature);
  const answer = { decision, signature: signature ? JSON.stringify(signature) : null };
  await tx.db.updateTable("approvals").set(answer).where("id", "=", id).execute();
  await hintTask(tx, approval.jobId);
  tx.hint(`machine:${machineId}`);
}

/**
 * The answers that haven't been sent on this link. A job that is being withdrawn gets none, so that it can't start
 * first.
 */
export async function takeAnswers(tx: Tx, { machineId, linkId }: LinkRef): Promise<Frame[]> {
  const due = await openApprovals(tx.db)
    .select(["approvals.id", "jobId", "decision", "signature"])
    .where("approvals.machineId", "=", machineId)
    .where("decision", "is not", null)
    .where("approvals.sentOn", "is distinct from", linkId)
    .where((row) => row.or([row("cancel", "is", null), row("approvals.kind", "=", "host")]))
    .execute();
  for (const { id } of due) await tx.db.updateTable("approvals").set({ sentOn: linkId }).where("id", "=", id).execute();
  const answers = due.map(({ id, jobId, decision, signature }) => ({
    approvalId: id,
    jobId,
    decision: DECISIONS[decision ?? "deny"],
    signature: signature ? signatureFrame(JSON.parse(signature)) : undefined,
  }));
  return answers.sort(inSigningOrder).map((value) => ({ case: "answer", value }));
}

export async function forgetSettledApprovals(tx: Tx): Promise<void> {
  await tx.db
    .deleteFrom("approvals")
    .where("settledAt", "<", tx.now - SETTLED_LIFE_MS)
    .execute();
}
