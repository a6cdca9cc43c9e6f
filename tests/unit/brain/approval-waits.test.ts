import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { startTaskJob } from "../../../brain/calls/awaited-jobs.ts";
import { mirrorApprovals, openApprovals } from "../../../brain/machines/approvals.ts";
import { endJob } from "../../../brain/machines/jobs.ts";
import { getMachine } from "../../../brain/machines/machines.ts";
import { readLog } from "../../../brain/sessions/log.ts";
import { openStore } from "../../../brain/store/store.ts";
import { createTask, getTask } from "../../../brain/tasks/tasks.ts";
import { ApprovalSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { advanceTasks, tellWorkers } from "../../support/upkeep.ts";
import { scratchFolder } from "../daemon/scratch.ts";

/** A working task whose one command has asked for a host. */
async function setUp() {
  const clock = { now: 1_000_000 };
  const store = await openStore({ engine: "sqlite", path: join(scratchFolder(), "brain.db") }, () => clock.now);
  onTestFinished(() => store.close());
  const { task, job } = await store.transact(async (tx) => {
    const rows = ["laptop", "other"].map((id) => ({ id, name: id, pairedAt: 0, presenceAt: 0, linkId: id }));
    await tx.db.insertInto("machines").values(rows).execute();
    const given = {
      title: "Get",
      brief: "Get.",
      folder: "",
      threadId: "main",
      machine: await getMachine(tx.db, "laptop"),
    };
    const task = await createTask(tx, given, { trust: "owner", triggerIds: [] });
    await advanceTasks(tx, 1);
    const operation = { case: "command", value: { line: "curl" } } as const;
    return { task, job: await startTaskJob(tx, task.id, { reply: 1, index: 0 }, operation) };
  });
  const question = create(ApprovalSchema, { id: "a1", jobId: job.id, needs: ["host:a.example:443"] });
  const change = (work) => store.transact((tx) => work(tx).then(() => tellWorkers(tx)));
  return {
    store,
    question,
    list: (machineId, listed) => change((tx) => mirrorApprovals(tx, { machineId, linkId: "", journalId: "" }, listed)),
    end(afterMs, exitCode) {
      clock.now += afterMs;
      return change((tx) => endJob(tx, job.id, { state: "exited", exitCode }));
    },
    async standing() {
      const told = (await readLog(store.db, task.id)).some(({ source }) => source === "job");
      return { state: (await getTask(store.db, task.id)).state, told };
    },
  };
}

test("a command that gave up waiting for its host wakes its Worker only once the owner has answered", async () => {
  const { question, list, end, standing } = await setUp();
  await list("laptop", [question]);
  await end(120_000, 56);
  expect(await standing()).toEqual({ state: "waiting_user", told: false });
  await list("laptop", []);
  expect(await standing()).toEqual({ state: "working", told: true });
});

test.each([
  [120_000, 0],
  [5000, 28],
])("a command that ends after %i ms with code %i, not for want of its host, is told of at once", async (ms, code) => {
  const { question, list, end, standing } = await setUp();
  await list("laptop", [question]);
  await end(ms, code);
  expect(await standing()).toEqual({ state: "working", told: true });
});

test("one machine can't raise an approval for another's job", async () => {
  const { store, question, list, standing } = await setUp();
  await list("other", [question]);
  expect(await openApprovals(store.db).select("approvals.id").execute()).toEqual([]);
  expect(await standing()).toEqual({ state: "working", told: false });
});
