import { expect, onTestFinished, test } from "vitest";
import { entryForOutsider } from "../../../brain/api/outsider-views.ts";
import { sendMessage } from "../../../brain/api/send-message.ts";
import { storeAttachment } from "../../../brain/triggers/attachments.ts";
import { makeRig, says } from "../../support/agent-rig.ts";

const [BOT, OTHER] = ["bot.0123456789", "other.0123456789"];

async function startRig() {
  const rig = await makeRig(() => says("Hello."));
  onTestFinished(rig.close);
  return rig;
}

const send = (tx, outsider, thread, agent = {}) =>
  sendMessage(tx, { agent, sources: [], caller: { scope: "outsider", outsider } }, { text: "Hi", thread });

test("a token may send 30 messages an hour to a thread and 120 in all, and holds up no other", async () => {
  const { store, clock } = await startRig();
  const sendMany = (count, thread) =>
    store.transact(async (tx) => {
      for (let index = 0; index < count; index++) await send(tx, BOT, thread ?? `thread ${index}`);
    });
  await sendMany(30, "main");
  await expect(sendMany(1, "main")).rejects.toMatchObject({ code: "too_many" });
  await sendMany(90);
  await expect(sendMany(1, "new")).rejects.toMatchObject({ code: "too_many" });
  await store.transact((tx) => send(tx, OTHER, "main"));
  clock.now += 3_600_001;
  await sendMany(1, "main");
});

test("a token's uploads have a daily limit that takes no room from others", async () => {
  const { store, clock } = await startRig();
  const upload = (uploader) => store.transact((tx) => storeAttachment(tx, "a", Buffer.from("a"), uploader));
  await upload(BOT);
  await store.db
    .updateTable("attachments")
    .set({ size: 500 * 2 ** 20 - 1 })
    .execute();
  await expect(upload(BOT)).rejects.toMatchObject({ code: "too_many" });
  await upload(OTHER);
  await expect(upload(OTHER)).rejects.toMatchObject({ code: "too_many" });
  await upload(undefined);
  clock.now += 24 * 3_600_000;
  await upload(BOT);
});

test("an outsider isn't told what is wrong with the model's settings", async () => {
  const { store } = await startRig();
  const { refusal } = await store.transact((tx) => send(tx, BOT, "main", "Set a key in /home/me/farhand.toml."));
  expect(refusal).toMatch(/can't answer yet/);
  expect(await store.db.selectFrom("outbox").select("text").execute()).toEqual([{ text: refusal }]);
});

test("to an outsider, a task that awaits approval is paused, with no cause", () => {
  const common = { type: "task", cursor: 1, at: "", id: "task_1", title: "Work" };
  const owners = { state: "waiting_user", awaitsApproval: true, note: "On laptop", followers: ["private"] };
  expect(entryForOutsider(BOT, { ...common, ...owners, thread: `token:${BOT}/main` })).toEqual({
    ...common,
    state: "paused",
    thread: "main",
  });
});
