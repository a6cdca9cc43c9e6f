import { expect, test } from "vitest";
import { ModelFailure } from "../../../brain/models/model.ts";
import { does, says } from "../../support/agent-rig.ts";
import { startRig } from "../../support/test-rig.ts";

const cut = (text, calls = []) => says(text, { finish: "length", calls });
const items = (from, to) =>
  Array.from({ length: to - from + 1 }, (_, index) => `${from + index}. item ${from + index}`).join("\n");
const PARTIAL = "\n\n[Partial: the reply was cut off, and couldn't be finished.]";

async function answer(message, replies) {
  const rig = await startRig(replies);
  await rig.say(message);
  await rig.settle();
  expect(replies).toEqual([]);
  return { rig, posted: await rig.replies() };
}

test("a cut text is continued with tools off, and posted once, whole", async () => {
  const stray = [["delegate", { title: "No", brief: "No." }]];
  const { rig, posted } = await answer("explain", [
    cut("One two thr"),
    cut("two three four fi"),
    says("five.", { calls: stray }),
  ]);
  expect(posted).toEqual(["One two three four five."]);
  expect(rig.requests.map(({ toolsOff }) => toolsOff)).toEqual([undefined, true, true]);
  expect((await rig.log("router")).flatMap(({ finishReason }) => finishReason ?? [])).toEqual([
    "length",
    "length",
    "complete",
  ]);
  expect(await rig.store.db.selectFrom("tasks").select("id").execute()).toEqual([]);
});

test.each([
  ["never ends", ["b ", "c ", "d ", "e"].map((text) => cut(text)), "Start b c d e"],
  ["only repeats itself", [cut("Start ")], "Start"],
  ["is stopped by a filter", [says("bad words", { finish: "filtered" })], "Start"],
  ["fails", [new ModelFailure("refused", "request")], "Start"],
])("a text whose continuation %s is delivered as partial", async (_, more, text) => {
  expect((await answer("explain", [cut("Start "), ...more])).posted).toEqual([text + PARTIAL]);
});

test("a filter stop is never continued, and its text reaches nobody", async () => {
  const { posted } = await answer("explain", [says("bad words", { finish: "filtered" })]);
  expect(posted).toEqual([expect.stringMatching(/^I can't go on yet. The model's provider stopped its reply/)]);
});

test("a message that comes meanwhile is taken up after the call in progress", async () => {
  const rig = await startRig([() => rig.say("stop").then(() => cut("Start ")), says("Stopped.")]);
  await rig.say("explain");
  await rig.settle();
  expect(await rig.replies()).toEqual([`Start${PARTIAL}`, "Stopped."]);
});

test("a list that stops early is carried on while it grows, and says how many of them it is", async () => {
  const replies = [
    says(`Here:\n${items(1, 30)}\n\nWant more?`),
    says(items(25, 60)),
    cut(`${items(61, 69)}\n70. it`),
    says("70. item 70"),
    says(items(1, 5)),
  ];
  expect((await answer("give me 100 items", replies)).posted).toEqual([
    `Here:\n${items(1, 70)}\n\n[Delivered 70 of 100.]`,
  ]);
});

test("a list may take more rounds than a text, also when it was sent by a tool or at first refused for its length", async () => {
  const rest = Array.from({ length: 10 }, (_, round) => says(items(round * 10 + 1, round * 10 + 10)));
  const refusal = does(["reply", { text: "That is too long for one response." }]);
  expect((await answer("list 100 items", [refusal, ...rest, says("")])).posted).toEqual([
    `${items(1, 100)}\n\n[Delivered 100 of 100.]`,
  ]);
});

test.each([items(1, 10), "I won't help with that.", "Which kind?\n- a\n- b"])(
  "%j is delivered as it is",
  async (text) => {
    expect((await answer("list 10 items", [says(text)])).posted).toEqual([text]);
  },
);

test("a Worker's report of too few is carried on before its task ends", async () => {
  const rig = await startRig([does(["report", { status: "done", text: items(1, 4) }]), says(items(5, 6))]);
  const id = await rig.begin("List 6 flaky tests.");
  await rig.step(id);
  expect((await rig.task(id)).state).toBe("working");
  await rig.step(id);
  expect(await rig.task(id)).toMatchObject({ state: "done", note: `${items(1, 6)}\n\n[Delivered 6 of 6.]` });
});

test.each([
  [
    "inside a call's arguments",
    cut("", [
      ["start", { command: "rm -rf a" }],
      ["write", '{"path": "a", "cont'],
    ]),
    /cut off by the length limit 3 times/,
  ],
  ["while it reasons", { ...cut(""), blocks: [{ type: "reasoning", text: "Hmm" }] }, /before it had said anything/],
  [
    "into markup",
    says('<tool_call>{"name": "report", "arguments": {"status": "done"}}</tool_call>'),
    /tool calls as text/,
  ],
  ["into DeepSeek's markup", says('<｜DSML｜invoke name="start">'), /tool calls as text/],
  ["into a function call", says('Sure. start({"command": "ls"})'), /tool calls as text/],
  ["into an echo", cut("[Today is 2030-01-01]\n\n[The machine is online]\n\n[Notes: no"), /repeated its input/],
  ["into JSON", says('```json\n{"name": "start", "arguments": {"command": "ls"}}\n```'), /tool calls as text/],
])(
  "a reply that goes wrong %s runs nothing, is asked for again in other words, and then pauses its task",
  async (_, reply, cause) => {
    const rig = await startRig([reply, reply, reply]);
    const id = await rig.begin("Work.");
    await rig.settle();
    const [, first, second] = rig.requests.map(({ news }) => news);
    expect([rig.requests.length, first === second]).toEqual([3, false]);
    expect(await rig.store.db.selectFrom("jobs").select("id").execute()).toEqual([]);
    expect((await rig.task(id)).state).toBe("paused");
    expect(await rig.replies()).toEqual([expect.stringMatching(cause)]);
  },
);

test("an answer that starts over instead of going on is never glued to its first version", async () => {
  const first = cut("The brain keeps its state in one datab");
  const again = "The brain keeps its state in SQLite.";
  expect((await answer("hello", [first, says(again)])).posted).toEqual([again]);
  expect((await answer("hello", [first, cut(again)])).posted).toEqual([
    expect.stringMatching(/^The brain keeps its state in one datab\n\n\[Partial/),
  ]);
});

test("markup never reaches a person, unless it is quoted as code", async () => {
  const quoted = "Qwen wraps calls in `<tool_call>` tags.";
  expect((await answer("hello", [cut("Sure. <tool_"), says('call>{"name": "tasks"}'), says(quoted)])).posted).toEqual([
    quoted,
  ]);
});

test("a long text that a Worker wrote outside its report goes with the report", async () => {
  const rig = await startRig([
    cut("One two thr"),
    says("three four."),
    does(["report", { status: "done", text: "See above." }]),
  ]);
  const id = await rig.begin("Explain.");
  for (let steps = 0; steps < 3; steps++) await rig.step(id);
  expect((await rig.task(id)).note).toBe("See above.\n\nOne two three four.");
});

test.each([
  'delegate({"title": "Fix", "brief": "Fix it."})',
  'I will hand this on.\n{"title": "Fix", "brief": "Fix it."}',
])("the Router is asked again when it writes %j", async (text) => {
  const rig = await startRig([says(text), says("Which machine?")]);
  await rig.say("Fix the shop.");
  await rig.settle();
  expect(await rig.replies()).toEqual(["Which machine?"]);
});

test("lines that imitate the system's are not posted, also when they come in two replies", async () => {
  const cut = says("[Tasks: none, op", { finish: "length" });
  const rig = await startRig([cut, says("en]\n\n[Open, recent]"), says("Which machine?")]);
  await rig.say("Fix the shop.");
  await rig.settle();
  expect(await rig.replies()).toEqual(["Which machine?"]);
});
