import { fromBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { ApprovalView, Signature } from "../../../common/api/approval-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import { particularsOf, targetOf } from "../../../common/approval-text.ts";
import { JobSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { withCutSaid } from "../../../common/summary.ts";
import { answerApproval, approvalRows, needsOf, takesBrainsWord } from "../../machines/approvals.ts";
import { findJob } from "../../machines/jobs.ts";
import { infoOf } from "../../machines/machines.ts";
import { passkeysOf } from "../../machines/passkeys.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const rowsOf = (db: Db) =>
  approvalRows(db)
    .selectAll("approvals")
    .select(["name as machine", "scope", "summary", "spec", "info", "linkId", "jobs.state as jobState"]);
type Row = Awaited<ReturnType<ReturnType<typeof rowsOf>["executeTakeFirstOrThrow"]>>;

async function viewOf(db: Db, row: Row): Promise<ApprovalView> {
  const { id, jobId, machine, scope, kind, challenge, jobState } = row;
  const job = row.spec && fromBinary(JobSchema, row.spec);
  const targetId = job && targetOf(job);
  const target = targetId ? await findJob(db, targetId) : undefined;
  const particulars = job ? particularsOf(job, row.path, target?.summary) : { command: withCutSaid(row.summary) };
  const passkeys = (challenge ? await passkeysOf(db, row) : []).map(({ credentialId, origin }) => ({
    credentialId,
    origin,
  }));
  const exposed = infoOf(row).secrets.filter(({ name, exposed }) => exposed && needsOf(row).includes(`secret:${name}`));
  return {
    ...{ id, job: jobId, jobState, machine, machineOnline: row.linkId !== null, scope, kind, needs: needsOf(row) },
    relayable: takesBrainsWord(row),
    signable: passkeys.length > 0 ? { challenge, passkeys } : undefined,
    exposedSecrets: exposed.length > 0 ? exposed.map(({ name }) => name) : undefined,
    refusal: row.refusal || undefined,
    settledAt: row.settledAt === null ? undefined : isoTime(row.settledAt),
    decision: row.decision ?? undefined,
    askedAt: isoTime(row.askedAt),
    ...(kind === "host" ? { command: particulars.command } : particulars),
  };
}

async function viewNamed(db: Db, id: string): Promise<ApprovalView> {
  const row = await rowsOf(db).where("approvals.id", "=", id).executeTakeFirst();
  if (row) return viewOf(db, row);
  throw new Rejection("not_found", `There is no approval "${id}". One is kept for a day after it is settled.`);
}

export const approvalRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/approvals",
    id: "listApprovals",
    openTo: ["read"],
    summary: "List the jobs and hosts that wait for the owner, as their machines last reported them.",
    query: z.object({ ...paging, scope: z.string().optional().describe("A task's id, or `direct`.") }),
    answer: pageOf(ApprovalView),
    async handle({ store: { db }, query: { limit, after, scope } }) {
      let query = rowsOf(db).where("settledAt", "is", null).orderBy("approvals.id");
      if (scope) query = query.where("scope", "=", scope);
      if (after) query = query.where("approvals.id", ">", after);
      const rows = await query.limit(limit + 1).execute();
      const views = await Promise.all(rows.map((row) => viewOf(db, row)));
      return toPage(
        views,
        limit,
        (view) => view,
        ({ id }) => id,
      );
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/approvals/{id}",
    id: "getApproval",
    openTo: ["read"],
    summary: "Show one approval, for up to a day after it was settled.",
    answer: ApprovalView,
    handle: ({ store, params: { id } }) => viewNamed(store.db, id),
  }),

  defineRoute({
    method: "post",
    path: "/v1/approvals/{id}",
    id: "answerApproval",
    summary: "Answer an approval. 403 if its machine takes the answer only locally. The first answer there counts.",
    body: z.strictObject({
      decision: z.enum(["approve", "deny"]),
      task: z.boolean().optional().describe("Approve a host for the other jobs of the same task too."),
      signature: Signature.optional(),
    }),
    answer: ApprovalView,
    async handle({ store: { db }, change, params: { id }, body: { decision, task, signature } }) {
      const answer = decision === "approve" && task ? "approve_for_task" : decision;
      await change((tx) => answerApproval(tx, id, answer, signature));
      return viewNamed(db, id);
    },
  }),
];
