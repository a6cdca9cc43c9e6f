import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { createJob, getJob } from "../../../brain/machines/jobs.ts";
import { ReportQueue } from "../../../brain/machines/report-queue.ts";
import { JobState, ReportSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { makeRig, says } from "../../support/agent-rig.ts";

async function queueWithJobs(count) {
  const { store, close } = await makeRig(() => says());
  onTestFinished(close);
  const job = { machineId: "m", operation: { case: "command", value: { line: "true" } }, trust: "owner", scope: "s" };
  const ids = [];
  while (ids.length < count) ids.push((await store.transact((tx) => createJob(tx, job))).id);
  const [acknowledged, failed] = [[], vi.fn()];
  const recorded = async (frames) => acknowledged.push(...frames.map(({ value }) => value.jobId));
  const queue = new ReportQueue(store, { machineId: "m", linkId: "link", journalId: "j" }, { recorded, failed });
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
