import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { startTaskJob } from "../../../brain/calls/awaited-jobs.ts";
import { answerApproval, mirrorApprovals, takeAnswers } from "../../../brain/machines/approvals.ts";
import { getMachine } from "../../../brain/machines/machines.ts";
import { addPasskey, forgetPasskey, offerPasskeys } from "../../../brain/machines/passkeys.ts";
import { openStore } from "../../../brain/store/store.ts";
import { createTask, getTask } from "../../../brain/tasks/tasks.ts";
import { ApprovalSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { makePasskey } from "../../support/authenticator.ts";
import { advanceTasks, tellWorkers } from "../../support/upkeep.ts";
import { scratchFolder } from "../daemon/scratch.ts";

const LINK = { machineId: "desk", linkId: "link", journalId: "" };

const asText = ({ credentialId, ...bytes }) => ({
  credentialId,
  ...Object.fromEntries(Object.entries(bytes).map(([name, value]) => [name, value.toString("base64url")])),
});

/** A working task with one command, on a machine that trusts one passkey. */
async function setUp() {
  const store = await openStore({ engine: "sqlite", path: join(scratchFolder(), "brain.db") }, () => 1_000_000);
  onTestFinished(() => store.close());
  const phone = await makePasskey();
  const { task, job } = await store.transact(async (tx) => {
    const info = JSON.stringify({ passkeyCodes: [phone.code] });
    await tx.db
      .insertInto("machines")
      .values({ id: "desk", name: "desk", pairedAt: 0, presenceAt: 0, linkId: "link", info })
      .execute();
    await addPasskey(tx, phone.passkey);
    const given = {
      title: "Get",
      brief: "Get.",
      folder: "",
      threadId: "main",
      machine: await getMachine(tx.db, "desk"),
    };
    const task = await createTask(tx, given, { trust: "owner", triggerIds: [] });
    await advanceTasks(tx, 1);
    const operation = { case: "command", value: { line: "curl" } } as const;
    return { task, job: await startTaskJob(tx, task.id, { reply: 1, index: 0 }, operation) };
  });
  const change = (work) => store.transact((tx) => work(tx).then(() => tellWorkers(tx)));
  const question = ([id, challenge]) =>
    create(ApprovalSchema, { id, challenge, jobId: job.id, needs: [`host:${id}.example:443`] });
  return {
    store,
    phone,
    list: (challenges) => change((tx) => mirrorApprovals(tx, LINK, Object.entries(challenges).map(question))),
    approve: (id, signature) => change((tx) => answerApproval(tx, id, "approve", signature && asText(signature))),
    sent: async (linkId) =>
      (await store.transact((tx) => takeAnswers(tx, { ...LINK, linkId }))).map(({ value }) => value.approvalId),
    state: async () => (await getTask(store.db, task.id)).state,
  };
}

test("answers that waited for their machine reach it in the order in which they were signed", async () => {
  const { phone, list, approve, sent } = await setUp();
  await list({ a: "1", b: "2", c: "3" });
  await approve("b", phone.sign("2", "approve", { counter: 255 }));
  await approve("c", phone.sign("3", "approve", { counter: 256 }));
  await approve("a", phone.sign("1", "approve", { counter: 300 }));
  expect(await sent("link")).toEqual(["b", "c", "a"]);
});

test("an answered task stops needing its owner, and needs them again if the machine refuses the signature", async () => {
  const { phone, list, approve, sent, state } = await setUp();
  await list({ a: "first" });
  expect(await state()).toBe("waiting_user");
  await approve("a", phone.sign("first"));
  await list({ a: "first" });
  expect([await state(), await sent("link")]).toEqual(["working", ["a"]]);
  await list({ a: "second" });
  expect([await state(), await sent("next link")]).toEqual(["waiting_user", []]);
});

test("an answer that can't count is refused at once, with what to do", async () => {
  const { store, phone, list, approve, sent } = await setUp();
  const unconfirmed = await makePasskey();
  await store.transact((tx) => addPasskey(tx, unconfirmed.passkey));
  await list({ a: "now", local: "" });
  await expect(approve("a")).rejects.toThrow("Or answer with your passkey");
  await expect(approve("local", phone.sign(""))).rejects.toThrow("only from someone at it");
  await expect(approve("a", phone.sign("earlier"))).rejects.toThrow("Answer it again");
  await expect(approve("a", unconfirmed.sign("now"))).rejects.toThrow("isn't confirmed at desk");
  await store.transact((tx) => forgetPasskey(tx, phone.code));
  await expect(approve("a", phone.sign("now"))).rejects.toThrow("was forgotten here");
  expect(await sent("link")).toEqual([]);
});

test("a caller with no machine's certificate is shown no passkey", async () => {
  const { store } = await setUp();
  await expect(store.transact((tx) => offerPasskeys(tx, undefined, undefined))).rejects.toThrow("certificate");
});
