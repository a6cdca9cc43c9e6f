import { expect, test } from "vitest";
import { createIntake } from "../../../brain/intake/intake.ts";
import { saveNote } from "../../../brain/memory/notes.ts";
import { renewCap, today } from "../../../brain/models/budget.ts";
import { cancelTask } from "../../../brain/tasks/tasks.ts";
import { deliverPosts } from "../../../brain/threads/delivery.ts";
import { post } from "../../../brain/threads/outbox.ts";
import { setTimer } from "../../../brain/triggers/timers.ts";
import { does, says } from "../../support/agent-rig.ts";
import { gate } from "../../support/scripts.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { delegating, modelOf, withSource } from "../../support/trigger-rig.ts";

const RULES = { mode: "explicit", groups: [], modes: {}, allow: ["alice"], owners: ["olive"], bots: [] };
const GROUPS = { groups: ["shop", "docs"] };
const IN_DOCS = { thread: "hub:docs#1", group: "docs" };
const IN_PRIVATE = { thread: "hub:olive", group: undefined };

/** Adds copies of a table's only row. */
async function multiply({ store: { db } }, table, count, change) {
  const row = await db.selectFrom(table).selectAll().executeTakeFirstOrThrow();
  const copies = Array.from({ length: count }, (_, index) => ({ ...row, ...change(`copy${index}`) }));
  await db.insertInto(table).values(copies).execute();
}

onBothDatabases((start) => {
  test("an audience with too many candidates pushes out neither another's nor the owner's", async () => {
    const rig = withSource(await start(() => says()), { ...GROUPS, mode: "candidate" });
    const outcomeOf = async (sender, fields, rules) =>
      (await rig.trigger(await rig.hear(sender, "Hm.", { isAddressed: false, ...fields }, rules))).outcome;
    await outcomeOf("alice");
    await multiply(rig, "triggers", 999, (id) => ({ id, sourceId: id }));
    expect(await outcomeOf("alice", { thread: "hub:2" }, { routers: "thread" })).toBe("ignored");
    expect([await outcomeOf("alice", IN_DOCS), await outcomeOf("olive")]).toEqual(["held", "held"]);
  });

  test("the owner's task starts at once behind outsiders' many, and their audiences take turns", async () => {
    const rig = withSource(await start(modelOf((heard) => delegating({ title: heard.text })(heard))), GROUPS);
    async function workingAfter(...messages) {
      for (const [sender, title, fields] of messages) {
        rig.clock.now++;
        await rig.hear(sender, title, { thread: `hub:${title}`, ...fields });
        await rig.settle();
      }
      await rig.run(3);
      return (await rig.tasks()).flatMap(({ state, title }) => (state === "working" ? title : []));
    }
    expect(await workingAfter(...["a", "b", "c", "d"].map((title) => ["alice", title]))).toEqual(["a", "b"]);
    expect(await workingAfter(["alice", "docs", IN_DOCS], ["olive", "mine"])).toEqual(["a", "b", "mine"]);
    const [first] = await rig.tasks();
    await rig.store.transact((tx) => cancelTask(tx, first));
    expect(await workingAfter()).toEqual(["b", "docs", "mine"]);
  });

  test("an outsider's task starts once an hour, however many the owner has waiting for the only place", async () => {
    const rig = withSource(await start(modelOf((heard) => delegating({ title: heard.text })(heard))));
    for (const title of ["theirs", "theirs too", "mine 1", "mine 2", "mine 3", "mine 4"]) {
      rig.clock.now++;
      await rig.hear(title.startsWith("mine") ? "olive" : "alice", title, { thread: `hub:${rig.clock.now}` });
      await rig.settle();
    }
    const started = [];
    for (const minutes of [0, 59, 1, 59, 1, 0]) {
      rig.clock.now += minutes * 60_000;
      await rig.run(1);
      for (const task of (await rig.tasks()).filter(({ state }) => state === "working")) {
        started.push(task.title);
        await rig.store.transact((tx) => cancelTask(tx, task));
      }
    }
    expect(started).toEqual(["mine 1", "mine 2", "theirs", "mine 3", "theirs too", "mine 4"]);
  });

  test("outsiders leave the owner a fifth of the day's cap, and the only place for a task", async () => {
    const model = modelOf(
      (heard) => delegating({ title: heard.text })(heard),
      ({ news }) => (news.includes("[Task: mine") ? does(["start", { command: "sleep 1d" }]) : thinks()),
    );
    let thoughts = 0;
    const thinks = () => does(["recall", { query: `thought ${thoughts++}` }]);
    // Every call counts 110 tokens.
    const rig = withSource(await start(model, { caps: { day: { tokens: 1100 } } }), GROUPS);
    const states = async () => (await rig.tasks()).map(({ title, state }) => `${title} ${state}`);
    await rig.hear("alice", "theirs");
    await rig.run(1);
    await rig.hear("alice", "more", IN_DOCS);
    await rig.settle();
    expect([rig.requests.length, await states()]).toEqual([8, ["theirs paused"]]);
    expect(await rig.replies()).toEqual([expect.stringContaining("kept for your own work")]);

    rig.clock.now++;
    await rig.hear("olive", "mine", { thread: "hub:2" });
    await rig.run(1);
    expect([rig.requests.length, await states()]).toEqual([10, ["theirs paused", "mine working"]]);
    await rig.say("Hello?");
    await rig.settle();
    expect((await rig.replies()).at(-1)).toContain("Today's cap is reached");

    await rig.store.transact((tx) => renewCap(tx, today(tx.now, "UTC")));
    await rig.step(await rig.routerOf(IN_DOCS.thread));
    expect(await states()).toContain("more queued");
    expect(await rig.posts()).toEqual([]);
  });

  test("an audience that has set all its timers leaves another's", async () => {
    const rig = withSource(await start(() => says()), GROUPS);
    await Promise.all([rig.hear("alice", "Hi."), rig.hear("alice", "Hi.", IN_DOCS)]);
    const set = (threadId) =>
      rig.store.transact((tx) => setTimer(tx, { threadId, trust: "outsider", text: "Go.", dueAt: tx.now + 1000 }));
    for (let count = 0; count < 10; count++) await set("hub:1");
    await expect(set("hub:1")).rejects.toThrow("Too many timers");
    await expect(set(IN_DOCS.thread)).resolves.toMatch(/^timer_/);
  });
});

test("a trusted source that fills the owner's Router's inbox doesn't shut the owner out", async () => {
  const rig = withSource(await startRig(() => says()));
  await rig.hear("olive", "Alert.", IN_PRIVATE);
  await multiply(rig, "inbox", 999, () => ({ id: undefined }));
  await expect(rig.hear("olive", "Alert.", IN_PRIVATE)).rejects.toThrow("too many messages");
  expect((await rig.trigger(await rig.say("Stop."))).outcome).toBe("waiting");
});

test("an audience can't open all the tasks that there may be", async () => {
  const rig = withSource(await startRig(modelOf((heard) => delegating({ title: heard.text })(heard))), GROUPS);
  await rig.hear("alice", "first");
  await rig.settle();
  const { id: _, ...session } = await rig.session((await rig.tasks())[0].id);
  const sessions = Array.from({ length: 199 }, (_, index) => ({ ...session, id: `copy${index}` }));
  await rig.store.db.insertInto("sessions").values(sessions).execute();
  await multiply(rig, "tasks", 199, (id) => ({ id }));
  await rig.hear("alice", "refused", { thread: "hub:2" });
  await rig.hear("alice", "elsewhere", IN_DOCS);
  await rig.hear("olive", "mine", { thread: "hub:3" });
  await rig.settle();
  expect(new Set((await rig.tasks()).map(({ title }) => title))).toEqual(new Set(["first", "elsewhere", "mine"]));
});

test("shared Routers leave room for the notes that the owner's Router proposes", async () => {
  const rig = withSource(await startRig(modelOf(({ text }) => [["note", { text: `Of ${text}` }]])));
  for (let count = 0; count < 10; count++)
    await rig.store.transact((tx) => saveNote(tx, { text: String(count), author: "router", state: "proposed" }));
  await rig.hear("alice", "theirs");
  await rig.say("mine");
  await rig.settle();
  const notes = await rig.store.db.selectFrom("notes").select("text").where("text", "like", "Of%").execute();
  expect(notes).toEqual([{ text: "Of mine" }]);
});

test("a post to the owner's chat goes ahead of the channel's backlog", async () => {
  const rig = withSource(await startRig(() => says()), { style: "chat" });
  await rig.hear("olive", "Hi.", IN_PRIVATE);
  for (const thread of ["hub:1", "hub:2", "hub:3"]) {
    await rig.hear("alice", "Hi.", { thread });
    await rig.store.transact((tx) => post(tx, thread, "Hello."));
  }
  const sent = [];
  async function send({ thread }) {
    if (sent.push(thread) === 1) await rig.store.transact((tx) => post(tx, IN_PRIVATE.thread, "Hello."));
  }
  for (let round = 0; round < 2; round++)
    await deliverPosts(rig.store, "hub", { ...rig.channel, send }, new AbortController().signal);
  expect(sent).toEqual(["hub:1", IN_PRIVATE.thread, "hub:2", "hub:3"]);
});

test("outsiders' slow downloads don't hold up the owner's file", async () => {
  const { store } = await startRig(() => says());
  const [intake, slow] = [createIntake(store), gate()];
  const source = { name: "hub", style: "chat", rules: RULES };
  let downloading = 0;
  function send(sender, id, ready) {
    async function open() {
      downloading++;
      await ready;
      return [Buffer.from("text")];
    }
    const carried = [{ kind: "file", name: "a.txt", sender, open }];
    return intake(source, {
      id,
      thread: `hub:${id}`,
      kind: "message",
      isAddressed: true,
      sender,
      text: "See.",
      carried,
    });
  }
  const theirs = ["1", "2", "3", "4", "5"].map((id) => send("alice", id, slow.opened));
  await expect.poll(() => downloading).toBe(4);
  await send("olive", "mine");
  expect(await store.db.selectFrom("triggers").select("sourceId").execute()).toEqual([{ sourceId: "mine" }]);
  slow.open();
  await Promise.all(theirs);
});
