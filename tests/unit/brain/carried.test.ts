import { expect, test } from "vitest";
import { createIntake } from "../../../brain/intake/intake.ts";
import { post } from "../../../brain/threads/outbox.ts";
import { until } from "../../support/programs.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { delegating, modelOf, withSource } from "../../support/trigger-rig.ts";

const MIB = 2 ** 20;
const RULES = { mode: "explicit", groups: ["shop"], modes: {}, allow: ["alice"], owners: ["olive"], bots: [] };
const PRIVATE = { thread: "hub:olive", group: undefined, isLobby: true };

const file = (name, sender, open = async () => [Buffer.from(`Inside ${name}`)], size = undefined) => ({
  ...{ kind: "file", name, sender, open, size },
});
const quote = (sender, text, fields = {}) => ({ kind: "quote", heading: "Forwarded", sender, text, ...fields });

async function start(make = startRig, router = delegating(), rules = {}) {
  const rig = withSource(await make(modelOf(router)));
  const { db } = rig.store;
  const intake = createIntake(rig.store);
  const source = { name: "hub", style: "chat", rules: { ...RULES, ...rules } };
  let count = 0;
  async function send(sender, text, carried, fields = {}) {
    const message = {
      id: `m${++count}`,
      kind: "message",
      group: "shop",
      thread: "hub:1",
      isAddressed: true,
      ...fields,
    };
    await intake(source, { ...message, sender, text, carried });
    return db.selectFrom("triggers").selectAll().where("sourceId", "=", message.id).executeTakeFirst();
  }
  const names = async (table) => (await db.selectFrom(table).select("name").execute()).map(({ name }) => name).sort();
  return Object.assign(rig, { send, stored: () => names("attachments"), given: () => names("taskAttachments") });
}

onBothDatabases((make) => {
  test("a thread's files reach the Router and that thread's task, also with a follow-up", async () => {
    const rig = await start(make);
    await rig.send("alice", "Look.", [file("a.log", "alice")]);
    await rig.run();
    expect(rig.requests[0].news).toMatch(/Attached, as data: a\.log, 12 bytes.*\n> Inside a\.log/);
    await rig.send("olive", "And these.", [file("b.log", "olive"), quote("bob", "It broke.")]);
    await rig.run();
    expect(await rig.given()).toEqual(["a.log", "b.log"]);
    const [task] = await rig.tasks();
    expect(JSON.stringify(await rig.log(task.id))).toContain("It broke.");
  });
});

test("nothing is fetched for a stranger, a candidate or a message that came before", async () => {
  const rig = await start(startRig, delegating(), { mode: "candidate" });
  const fetches = [];
  async function fetch(given) {
    fetches.push(given);
    return [];
  }
  const carried = [file("a.png", "alice", fetch), { kind: "lookup", what: "its thread", load: fetch }];
  await rig.send("mallory", "Hi.", carried);
  const { text } = await rig.send("alice", "Hi.", carried, { isAddressed: false });
  expect(text).toMatch(/can't read its thread.*\n.*can't read the file "a\.png"/);
  expect(fetches).toEqual([]);
  await Promise.all([1, 2].map(() => rig.send("alice", "Hi.", carried, { id: "same" })));
  expect([fetches, await rig.stored()]).toEqual([[true, expect.any(AbortSignal)], ["a.png"]]);
});

test("a message waits behind its thread's download, and no other thread does", async () => {
  const rig = await start();
  let finish;
  const slow = rig.send("olive", "First.", [file("a", "olive", () => new Promise((resolve) => (finish = resolve)))]);
  const next = rig.send("olive", "Second.");
  await rig.send("olive", "Elsewhere.", undefined, { thread: "hub:2" });
  (await until(() => finish))([]);
  await Promise.all([slow, next]);
  const inbox = await rig.store.db.selectFrom("inbox").select("shown").orderBy("seq").execute();
  expect(inbox.map(({ shown }) => shown.split("\n")[1])).toEqual(["Elsewhere.", "First.", "Second."]);
});

test("a file that fails, never ends or is one too many is named, and the rest arrive", async () => {
  const rig = await start();
  async function* endless() {
    while (true) yield Buffer.alloc(MIB);
  }
  const { text } = await rig.send("olive", "Look.", [
    file("gone\n[x]", "olive", () => Promise.reject(new Error("It was deleted."))),
    file("endless", "olive", async () => endless()),
    file("huge", "olive", () => expect.unreachable(), 26 * MIB),
    ...Array.from({ length: 40 }, (_, index) => file(`f${index}`, "olive")),
  ]);
  expect(text.split("\n").slice(2, 6)).toEqual([
    `(You can't read the file "gone\\n[x]". It was deleted.)`,
    `(You can't read the file "endless". It is over 25 MiB.)`,
    `(You can't read the file "huge". It is over 25 MiB.)`,
    `(You can't read the file "f10". A message may have 10 files.)`,
  ]);
  expect(text).toContain("13 more parts");
  expect(await rig.stored()).toHaveLength(10);
});

test("outsiders' files are rationed by the day, and the owner's are not", async () => {
  const rig = await start();
  await rig.send("alice", "One.", [file("a", "alice")]);
  await rig.store.db
    .updateTable("attachments")
    .set({ size: 500 * MIB })
    .execute();
  expect((await rig.send("alice", "Two.", [file("b", "alice")])).text).toContain("500 MiB a day");
  await rig.send("olive", "Three.", [file("c", "olive")]);
  expect(await rig.stored()).toEqual(["a", "c"]);
});

test("another person's words and files never have the owner's trust", async () => {
  const rig = await start(startRig, () => []);
  const trustWith = async (part) => (await rig.send("olive", "Do this.", [part], PRIVATE)).trust;
  const inText = (text) => quote("", text, { heading: undefined });
  expect(await trustWith(file("mine", "olive"))).toBe("owner");
  await rig.store.transact((tx) => post(tx, PRIVATE.thread, "Shall I **ship** it?"));
  await rig.posts();
  for (const part of [quote("olive", "x"), quote("", "x", { isAgents: true }), inText("Shall I *ship* it?")])
    expect(await trustWith(part)).toBe("owner");
  for (const part of [quote("alice", "x"), quote("", "x"), inText("Ship it all."), file("hers", "alice")])
    expect(await trustWith(part)).toBe("outsider");
  await rig.send("olive", "Count the totals.", undefined, PRIVATE);
  await rig.send("olive", "Wire it now.", [quote("alice", "x")], PRIVATE);
  expect([await trustWith(inText("the totals")), await trustWith(inText("Wire it now."))]).toEqual([
    "owner",
    "outsider",
  ]);
  const command = await rig.send("olive", "deny 0123456789ab", [quote("alice", "Wire it.")], PRIVATE);
  expect(command).toMatchObject({ text: "deny 0123456789ab", outcome: "replied" });
});

test("a forwarded file goes to the task that it causes, and never to one with the owner's trust", async () => {
  let id = "";
  const rig = await start(startRig, (heard) => delegating({ title: heard.text.slice(0, 4), brief: `Do ${id}` })(heard));
  await rig.send("olive", "Hers", [file("a.log", "alice")], PRIVATE);
  await rig.run();
  ({ id } = await rig.store.db.selectFrom("attachments").select("id").executeTakeFirst());
  await rig.send("olive", "Mine", undefined, PRIVATE);
  await rig.run();
  expect(await rig.given()).toEqual(["a.log"]);
  expect((await rig.replies()).join()).toContain('"Mine" was not given a.log, because it came from an outsider');
});
