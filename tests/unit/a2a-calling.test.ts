import { expect, onTestFinished, test } from "vitest";
import { AgentSettings } from "../../brain/calls/a2a/agents.ts";
import { follow } from "../../brain/calls/a2a/follow.ts";
import { outcomeBesideTasks, triggerProgress } from "../../brain/intake/trigger-progress.ts";
import { routerRole } from "../../brain/roles/router/router.ts";
import { storedFile } from "../../brain/store/stored-file.ts";
import { openRemoteTasks } from "../../brain/tasks/remote-tasks.ts";
import { does, makeRig, says } from "../support/agent-rig.ts";
import { heardBy } from "../support/scripts.ts";
import { startOtherAgent } from "../support/services/a2a.ts";

const TOKEN = "the-owners-token";
const handOff = (brief) => ["hand_off", { agent: "other", title: "Errand", brief }];

/** The Router makes the call that a message spells out as JSON, and `onAnswer`'s for what the other agent says. */
async function setUp(onAnswer = () => []) {
  const other = await startOtherAgent();
  const rig = await makeRig((_request, about) => {
    const calls = heardBy(about)
      .filter(({ kind }) => kind !== "Task")
      .flatMap(({ kind, text }) =>
        kind === "Event" ? onAnswer(text) : [JSON.parse(text.split("\n")[0]), ["reply", { text: "OK." }]],
      );
    return calls.length > 0 ? does(...calls) : says();
  });
  onTestFinished(() => Promise.all([rig.close(), other.close()]));
  const { model, context } = rig.roles.router;
  rig.roles.router = routerRole({ model, context }, undefined, false, { other: { description: "Runs errands" } });
  const agent = { url: other.url, token: TOKEN };
  const open = () => openRemoteTasks(rig.store.db).execute();
  return {
    ...{ rig, other, open },
    async order(call, trust = "owner") {
      const id = await rig.say(JSON.stringify(call), trust);
      await rig.settle();
      return id;
    },
    async rounds(count = 3, stop = new AbortController().signal) {
      for (let round = 0; round < count; round++) {
        rig.clock.now += 1000;
        for (const { id } of await open()) await follow(rig.store, agent, id, stop);
        await rig.settle();
      }
    },
    last: async () => (await rig.replies()).at(-1),
    sends: () => other.requests.filter(({ method }) => method === "SendMessage").length,
  };
}

test("waiting costs no model call, and the answer comes as an outsider's word", async () => {
  const { rig, other, order, rounds, last } = await setUp();
  const asked = await order(handOff("wait"));
  await rounds(5);
  await rig.replies();
  expect(rig.requests).toHaveLength(1);
  expect(rig.requests[0].news).toContain("Other agents: other (Runs errands)");
  expect((await triggerProgress(rig.store.db, asked)).state).toBe("working");

  other.finish();
  await rounds();
  expect(rig.requests[1].news).toMatch(
    /the agent other .* none of the owner's authority\]\n> .* is done:\n> Did: wait/,
  );
  expect(await last()).toMatch(/^"Errand" \(remote_\w+, with other\) is done:\nDid: wait$/);
  expect((await triggerProgress(rig.store.db, asked)).state).toBe("settled");
  expect(new Set(other.requests.map(({ authorization }) => authorization))).toEqual(new Set([`Bearer ${TOKEN}`]));
  expect(JSON.stringify(rig.requests)).not.toMatch(/card's own words|owners-token/);
});

test("a Router with no listed agent has no tool for one", () => {
  expect(routerRole({}).tools.map(({ spec }) => spec.name)).not.toContain("hand_off");
});

test("a question is told once, the owner answers it, and an ended task goes on in its context", async () => {
  const { rig, other, order, rounds, last, open } = await setUp();
  const asked = await order(handOff("ask"));
  await rounds(4);
  expect((await rig.replies()).filter((text) => text.includes("Which colour?"))).toHaveLength(1);
  expect((await triggerProgress(rig.store.db, asked)).waitsFor).toBe("answer");
  const [{ id }] = await open();
  await order(["steer", { task: id, text: "blue" }]);
  await rounds();
  expect(await last()).toContain("Did: blue");
  await order(["steer", { task: id, text: "again" }]);
  await rounds();
  expect(await last()).toContain("Did: again");
  const [first, answer, next] = other.heard;
  expect([answer.taskId, next.contextId]).toEqual([first.taskId, first.contextId]);
  expect(next.taskId).not.toBe(first.taskId);
});

test("a question whose answer the agent refuses is open again", async () => {
  const { rig, other, order, rounds, open } = await setUp();
  await order(handOff("ask"));
  await rounds();
  other.intercept = (method, response) => method === "SendMessage" && response.writeHead(400).end();
  const answered = await order(["steer", { task: (await open())[0].id, text: "blue" }]);
  await rounds();
  await rig.replies();
  expect((await triggerProgress(rig.store.db, answered)).waitsFor).toBe("answer");
});

test("whoever waits on a message learns that its handed-off task failed or was cancelled", async () => {
  const { rig, other, order, rounds, open } = await setUp();
  const asked = [await order(handOff("work"))];
  await rounds();
  asked.push(await order(handOff("wait")));
  await rounds(1);
  await order(["cancel", { task: (await open())[0].id }]);
  await rounds(1);
  const failed = JSON.stringify({ result: { task: { id: "t", status: { state: "TASK_STATE_FAILED" } } } });
  for (const answer of [failed, "<html>"]) {
    other.intercept = (method, response) => method === "SendMessage" && response.end(answer);
    asked.push(await order(handOff("work")));
    await rounds(1);
  }
  const outcomes = await Promise.all(asked.map((id) => outcomeBesideTasks(rig.store.db, id)));
  expect(outcomes).toEqual([undefined, "cancelled", "failed", "failed"]);
});

test("a plain message ends the task, and a file is kept", async () => {
  const { rig, order, rounds, last, open } = await setUp();
  await order(handOff("chat"));
  await rounds(1);
  expect(await last()).toContain("has an answer:\nHello.");
  await order(handOff("file"));
  await rounds();
  const [id] = /attachment_\w+/.exec((await rig.replies()).join());
  expect([...(await storedFile(rig.store.db, id)).bytes]).toEqual([0, 1, 2]);
  expect(await open()).toEqual([]);
});

test("cancelling reaches the agent, and a task cancelled before it was sent never does", async () => {
  const { order, rounds, last, open, sends } = await setUp();
  await order(handOff("wait"));
  await rounds(1);
  await order(["cancel", { task: (await open())[0].id }]);
  await rounds(1);
  expect(await last()).toMatch(/was cancelled\.$/);
  await order(handOff("wait"));
  await order(["cancel", { task: (await open())[0].id }]);
  await rounds(1);
  expect([await last(), sends()]).toEqual([expect.stringContaining("before it was sent"), 1]);
});

test("neither an outsider nor the agent's own answer can send anything, or touch the owner's tasks", async () => {
  let own;
  const { rig, order, rounds, open, sends } = await setUp((text) => {
    const tries = [
      handOff("more"),
      ["steer", { task: /remote_\w+/.exec(text)[0], text: "x" }],
      ["cancel", { task: own }],
    ];
    return [tries[sends() - 1]];
  });
  own = await rig.begin("The owner's work");
  await order(handOff("x"), "outsider");
  expect(await open()).toEqual([]);
  for (const count of [1, 2, 3]) {
    await order(handOff("chat"));
    await rounds(2);
    expect([sends(), await open()]).toEqual([count, []]);
  }
  expect((await rig.task(own)).state).not.toBe("cancelled");
  expect(JSON.stringify(await rig.log("router"))).toContain("Neither the owner nor the thread");
});

test("a brain that dies before the answer to its message finds the task, and doesn't send again", async () => {
  const { other, order, rounds, last, sends } = await setUp();
  const death = new AbortController();
  other.intercept = async (method, _response, answer) => {
    if (method !== "SendMessage") return false;
    await answer();
    death.abort();
    return true;
  };
  await order(handOff("work"));
  await rounds(1, death.signal);
  await rounds();
  expect([await last(), sends()]).toEqual([expect.stringContaining("Did: work"), 1]);
});

test("a message that may be lost is not sent again, but one that was turned away with 429 is", async () => {
  const { other, order, rounds, last, sends } = await setUp();
  other.intercept = (method, response) => method === "SendMessage" && response.destroy();
  await order(handOff("work"));
  await rounds();
  expect([await last(), sends()]).toEqual([expect.stringContaining("may not have got your message"), 1]);
  other.intercept = (method, response) => method === "SendMessage" && sends() === 2 && response.writeHead(429).end();
  await order(handOff("work"));
  await rounds(4);
  expect([await last(), other.heard.length]).toEqual([expect.stringContaining("Did: work"), 1]);
});

test("the token follows no card and no redirect to another origin", async () => {
  const { other, order, rounds, last } = await setUp();
  const elsewhere = await startOtherAgent();
  onTestFinished(elsewhere.close);
  for (const at of ["card", "SendMessage"]) {
    other.intercept = (method, response) => method === at && response.writeHead(307, { location: elsewhere.url }).end();
    await order(handOff("work"));
    await rounds(1);
    expect(await last()).toContain("no redirect is followed");
  }
  other.card = elsewhere.card;
  await order(handOff("work"));
  await rounds(1);
  expect(await last()).toContain(`its card points to ${elsewhere.url}`);
  expect(elsewhere.requests).toEqual([]);
  expect(AgentSettings.safeParse({ url: "http://agent.example", token_env: "T" }).success).toBe(false);
});

const result = (parts) => JSON.stringify({ result: { message: { parts } } });

test.each([
  ["is not JSON", () => "<html>", "is not A2A 1.0"],
  ["is huge", () => " ".repeat(41 * 2 ** 20), "is over 40 MiB"],
  ["is nested deeply", () => result([{ data: 0 }]).replace("0", "[".repeat(1e5) + "]".repeat(1e5)), "is not A2A 1.0"],
  ["is long", () => result([{ text: "x".repeat(40_000) }]), "10000 more characters are left out"],
  ["echoes the token", () => result([{ text: `Got ${TOKEN}` }]), "Got [token]"],
])("an answer that %s ends the task with a clear word", async (_what, body, word) => {
  const { other, order, rounds, last, open } = await setUp();
  other.intercept = (method, response) => method === "SendMessage" && response.end(body());
  await order(handOff("work"));
  await rounds(1);
  expect([await last(), await open()]).toEqual([expect.stringContaining(word), []]);
});

test("the owner hears once that an agent is down, and again when it is given up", async () => {
  const { rig, other, order, rounds, last } = await setUp();
  other.intercept = (_method, response) => response.writeHead(503).end();
  await order(handOff("work"));
  for (const waitMs of [0, 60_000, 60_000, 24 * 3_600_000]) {
    rig.clock.now += waitMs;
    await rounds(1);
  }
  expect((await rig.replies()).filter((text) => text.includes("is waiting"))).toHaveLength(1);
  expect(await last()).toContain("was not sent");
});
