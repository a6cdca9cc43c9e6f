import { expect, test } from "vitest";
import { replay } from "../../../brain/loop/rebuild.ts";
import { ModelFailure } from "../../../brain/models/model.ts";
import { bytesOf } from "../../../brain/models/tokens.ts";
import { prune } from "../../../brain/upkeep/retention.ts";
import { does, says } from "../../support/agent-rig.ts";
import { DAY_MS } from "../../support/shifted-clock.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";

const BRIEF = "Do A, in the shop.";
const STEER = "drop A, do B, never push";
const READ = does(["read", { path: "big" }]);
const kinds = async (rig, id, kind) => (await rig.log(id)).filter((event) => event.kind === kind);

/** A Worker with a server running, who reads large files until it has been through `count` compactions. */
async function readUntilCompacted(summarise, { start = startRig, count = 1, context = 8000, turn = () => READ } = {}) {
  const rig = await start(
    (request, about) =>
      about.isSummary
        ? summarise(request)
        : rig.requests.length === 1
          ? does(["start", { command: "npm run dev", background: true }])
          : turn(request),
    { context },
  );
  const id = await rig.begin(BRIEF);
  await rig.settle();
  await rig.steer(id, STEER);
  for (let page = 0; (await kinds(rig, id, "compaction")).length < count; page++) {
    await rig.endJobs(`page ${page} ${"text ".repeat(600)}`, ({ summary }) => summary === "big");
    rig.clock.now += 10_000;
    await rig.settle();
    expect(page).toBeLessThan(100);
  }
  return { rig, id };
}

test("after useless summaries, the brief, later instructions and live jobs still stand word for word", async () => {
  const { rig, id } = await readUntilCompacted(() => says("Stuff happened."), { count: 3 });
  const { id: server } = await rig.store.db
    .selectFrom("jobs")
    .select("id")
    .where("summary", "=", "npm run dev")
    .executeTakeFirst();
  const { messages } = rig.requests.at(-1);
  expect(messages).toHaveLength(1);
  for (const words of [
    BRIEF,
    STEER,
    `${server}, in the background: command npm run dev`,
    "Stuff happened.",
    "The machine is online",
  ]) {
    expect(messages[0].text).toContain(words);
  }
  expect(
    Math.max(...rig.requests.map(({ prompt, tools, messages }) => bytesOf([prompt, tools, messages]))),
  ).toBeLessThan(8000 * 3 * 0.85);

  await rig.endJobs("the server died");
  await rig.settle();
  expect(rig.requests.at(-1).news).toContain("the server died");
  expect(await replay(rig.store.db, await rig.session(id), 0)).toMatchObject({
    matched: rig.requests.length,
    mismatches: [],
  });
});

test("a summary that is longer than its input, and then one that fails, end in a trim that needs no model", async () => {
  const tries = [
    ({ messages }) => says(messages[0].text.repeat(2)),
    () => Promise.reject(new ModelFailure("refused", "request")),
  ];
  const { rig, id } = await readUntilCompacted((request) => tries.shift()(request));
  const [summaries, [trim]] = [await kinds(rig, id, "summary"), await kinds(rig, id, "compaction")];
  expect(summaries.map(({ flaw }) => flaw)).toEqual(["It was too long.", "refused"]);
  expect(summaries[0].prompt).not.toBe(summaries[1].prompt);
  expect(trim).toMatchObject({ by: "trim", text: expect.stringContaining(STEER) });
  expect(bytesOf(rig.requests.at(-1).messages)).toBeLessThan(bytesOf(rig.requests.at(-4).messages));
});

test("a model with less context than it was said to have is compacted on its first overflow, and stays within it", async () => {
  const turn = (request) =>
    bytesOf(request) > 30_000 ? Promise.reject(new ModelFailure("too long", "overflow")) : READ;
  const { rig, id } = await readUntilCompacted(() => says("Notes."), { context: 128_000, count: 3, turn });
  expect(await kinds(rig, id, "failure")).toMatchObject([{ fault: "overflow", final: false }]);
  expect([(await rig.task(id)).state, await rig.replies()]).toEqual(["working", []]);
});

test("a model that finds everything too long is given up on", async () => {
  const rig = await startRig(() => Promise.reject(new ModelFailure("too long", "overflow")));
  const id = await rig.begin("word ".repeat(15_000));
  await rig.settle();
  expect([rig.requests.length < 15, (await rig.task(id)).state]).toEqual([true, "paused"]);
});

test("a history whose old reasoning is refused is trimmed once, with no summary", async () => {
  const rig = await startRig([READ, new ModelFailure("bad signature", "history"), READ]);
  const id = await rig.begin(BRIEF);
  await rig.settle();
  await rig.endJobs("the file");
  await rig.settle();
  expect(rig.requests.at(-1).messages).toMatchObject([{ text: expect.stringMatching(/Do A[\s\S]*the file/) }]);
  expect((await rig.task(id)).state).toBe("working");
});

test("a message that the Router hasn't answered comes through a compaction", async () => {
  const rig = await startRig(
    (_, { isSummary, news }) =>
      isSummary
        ? says("Nothing.")
        : news.includes("Still to be answered")
          ? says(/secret \w+/.exec(news.split("Still to be")[1])[0])
          : says("filler ".repeat(500), { calls: [["tasks", {}]] }),
    { context: 8000 },
  );
  await rig.say("the secret word");
  await rig.settle();
  expect(await rig.replies()).toEqual(["secret word"]);
});

onBothDatabases((start) => {
  test("a text too large for the window stays behind a reference, which the model can search and page", async () => {
    const recall = (args) => does(["recall", args]);
    const rig = await start(
      [
        recall({ query: "NEEDLE 100%_" }),
        (_, { news }) => recall({ event: 1, offset: Number(/Event 1, offset (\d+)/.exec(news)[1]) }),
        recall({ event: 1, query: "needle" }),
        recall({ event: 99 }),
        says("Found."),
      ],
      { context: 30_000 },
    );
    await rig.say(`${"hay ".repeat(12_000)}needle 100%_ is 42 ${"hay ".repeat(12_000)}`);
    await rig.settle();
    const [first, ...later] = rig.requests.map(({ news }) => news);
    expect(first).toMatch(/characters left out: recall event 1, offset \d+/);
    expect([first.includes("needle"), ...later.map((news) => news.includes("is 42"))]).toEqual([
      false,
      true,
      true,
      true,
      false,
    ]);
    expect(await rig.replies()).toEqual(["Found."]);
  });

  test("retention takes a compacted prefix and then an ended session, and whatever is left still works", async () => {
    let turn = READ;
    const { rig, id } = await readUntilCompacted(() => says("Notes."), { start, count: 2, turn: () => turn });
    const count = async (table) => (await rig.store.db.selectFrom(table).selectAll().execute()).length;
    async function wait(days) {
      rig.clock.now += days * DAY_MS;
      while (await rig.store.transact((tx) => prune(tx, { logs: 10, history: 100 })));
    }
    const [events, jobs] = [await count("events"), await count("jobs")];
    await wait(9);
    expect(await count("events")).toBe(events);
    await wait(2);
    const { prunedSeq, windowAfter } = await rig.session(id);
    expect([prunedSeq, await count("events"), await count("jobs")]).toEqual([windowAfter, events - windowAfter, jobs]);
    expect(await replay(rig.store.db, await rig.session(id), 0)).toMatchObject({
      matched: 1,
      pruned: 2,
      mismatches: [],
    });

    turn = does(["report", { status: "failed", text: "It ended." }]);
    await rig.steer(id, "finish");
    await rig.step(id);
    expect(rig.requests.at(-1).messages[0].text).toContain(BRIEF);
    await rig.endJobs();
    turn = says("It ended.");
    await rig.say("thanks");
    await rig.settle();
    await rig.replies();
    await wait(11);
    expect([await rig.log(id), await count("jobs"), await count("calls"), await count("outbox")]).toEqual([
      [],
      0,
      0,
      0,
    ]);
    expect([(await rig.task(id)).note.slice(0, 9), await rig.replies()]).toEqual(["It ended.", ["It ended."]]);
    await wait(100);
    expect(await Promise.all(["tasks", "sessions", "messages", "triggers", "spend"].map(count))).toEqual([
      0, 1, 0, 0, 0,
    ]);
    await rig.say("still there?");
    await rig.settle();
    expect(await rig.replies()).toEqual(["It ended."]);
  });
});

test("a rate limit is waited out, and costs no summary", async () => {
  let tries = 0;
  const busy = new ModelFailure("busy", "busy", 30_000);
  const { rig, id } = await readUntilCompacted(() => (++tries <= 2 ? Promise.reject(busy) : says("Notes.")));
  expect(await kinds(rig, id, "compaction")).toMatchObject([{ by: "model" }]);
});
