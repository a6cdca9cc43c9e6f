import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { tellOfPlainEnds } from "../../../brain/calls/awaited-jobs.ts";
import { mirrorApprovals } from "../../../brain/machines/approvals.ts";
import { createJob, getJob, openJobs } from "../../../brain/machines/jobs.ts";
import { ReportQueue } from "../../../brain/machines/report-queue.ts";
import { JobState, ReportSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { does, makeRig, says } from "../../support/agent-rig.ts";

const LINK = { machineId: "m", linkId: "link", journalId: "j" };

async function queueWithJobs(count) {
  const { store, close } = await makeRig(() => says());
  onTestFinished(close);
  const job = { machineId: "m", operation: { case: "command", value: { line: "true" } }, trust: "owner", scope: "s" };
  const ids = [];
  while (ids.length < count) ids.push((await store.transact((tx) => createJob(tx, job))).id);
  const [acknowledged, failed] = [[], vi.fn()];
  const recorded = async (frames) => acknowledged.push(...frames.map(({ value }) => value.jobId));
  const queue = new ReportQueue(store, LINK, { recorded, failed, tellWorker: tellOfPlainEnds });
  return {
    ...{ ids, acknowledged, failed, queue },
    transactions: vi.spyOn(store, "transactOn"),
    report: (id) => queue.add(create(ReportSchema, { id, state: JobState.EXITED, exitCode: 0 })),
    states: () => Promise.all(ids.map(async (id) => (await getJob(store.db, id)).state)),
  };
}

test("a flood of reports is recorded in order, in a few transactions of bounded size", async () => {
  const { ids, acknowledged, queue, transactions, report } = await queueWithJobs(70);
  for (const id of ids) await report(id);
  await queue.recording;

  expect([acknowledged, transactions.mock.calls.length]).toEqual([ids, 3]);
});

test("a malformed report ends its link, and undoes none that came before it", async () => {
  const { ids, acknowledged, failed, queue, report, states } = await queueWithJobs(2);
  for (const id of [ids[0], "no id", ids[1]]) await report(id);
  await queue.recording;

  expect([acknowledged, await states()]).toEqual([[ids[0]], ["exited", "queued"]]);
  expect(failed).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ code: "invalid" }));
});

test.each([
  ["an exit wakes the Worker in the report's own transaction", JobState.EXITED, false, true],
  ["any other end is left to the task's duties", JobState.EXPIRED, false, false],
  ["so is the exit of a job that still has an approval open", JobState.EXITED, true, false],
])("%s", async (_name, state, isAsking, isTold) => {
  const rig = await makeRig(() => does(["start", { command: "make" }]));
  onTestFinished(rig.close);
  const { store } = rig;
  const taskId = await rig.begin("Build.");
  await rig.settle();
  const { id } = await openJobs(store.db).executeTakeFirstOrThrow();
  const approval = {
    id: "approval_a",
    jobId: id,
    needs: ["host:example.com:443"],
    path: "",
    challenge: "",
    refusal: "",
  };
  if (isAsking) await store.transact((tx) => mirrorApprovals(tx, LINK, [approval]));
  const [hinted, failed, transactions] = [vi.fn(), vi.fn(), vi.spyOn(store, "transactOn")];
  store.listen(`task:${taskId}`, hinted);
  const before = (await rig.log(taskId)).length;

  const queue = new ReportQueue(store, LINK, { recorded: async () => {}, failed, tellWorker: tellOfPlainEnds });
  const report = create(ReportSchema, { id, state, exitCode: 1 });
  await Promise.all([queue.add(report), queue.add(report)]);
  await queue.recording;

  const { wokenSeq, readSeq } = await rig.session(taskId);
  expect([failed.mock.calls, transactions.mock.calls.length]).toEqual([[], 1]);
  expect((await rig.log(taskId)).length - before).toBe(isTold ? 1 : 0);
  expect([wokenSeq > readSeq, hinted.mock.calls.length]).toEqual([isTold, isTold ? 0 : 1]);
});
