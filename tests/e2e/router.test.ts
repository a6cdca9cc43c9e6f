import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, gate, plainRouter, requestsOf, start, untilFile, workerSays } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";

const taskIdIn = (text) => /task_\w+/.exec(text)[0];

test("the owner is answered while a command runs, and can look at, steer and cancel its task", async () => {
  const worker = workerSays(start(`touch began; ${untilFile("never")}`), { text: "Still waiting." });
  const world = await startWorld({
    script(request) {
      const { role, news, transcript } = request;
      if (role === "worker") return worker(request);
      if (news.includes("how is it")) return calls(["tasks", { task: taskIdIn(transcript) }], ["machines", {}]);
      if (news.includes("Latest report")) return { text: news };
      if (news.includes("hurry"))
        return calls(["steer", { task: taskIdIn(transcript), text: "Hurry." }], ["reply", { text: "Told it." }]);
      if (news.includes("forget it")) return calls(["cancel", { task: taskIdIn(transcript) }]);
      return news.includes("Cancelled.") ? { text: "" } : plainRouter(request);
    },
  });
  const laptop = await world.addMachine();
  const first = await world.say("build");
  await until(() => existsSync(join(laptop.workspace, "began")));

  const looked = await world.farhand("ask", "how is it going?", "--wait");
  expect(looked.stdout).toMatch(/"build" of thread main: working[\s\S]*touch began.*: running[\s\S]*laptop: online/);

  await world.say("tell it to hurry");
  await expect.poll(() => requestsOf(world, "worker")[1]?.news).toContain("[Message from the owner]\nHurry.");

  expect(await world.outcome(await world.say("forget it"))).toBe("settled");
  expect(await world.outcome(first)).toBe("settled");
  expect((await world.replies()).slice(-2)).toEqual(["Told it.", '"build" was cancelled.']);
  await expect.poll(async () => await world.jobs()).toMatchObject([{ state: "stopped" }]);
  expect(requestsOf(world, "router")[0].tools).toEqual([
    "delegate",
    "steer",
    "cancel",
    "review",
    "reply",
    "tasks",
    "machines",
    "note",
    "recall",
    "timer",
  ]);
});

test("messages that come during a model call go in together, and each thread gets its own answer", async () => {
  const slow = gate();
  const world = await startWorld({
    async script({ turn }) {
      if (turn === 0) return slow.opened.then(() => ({ text: "one" }));
      if (turn === 1) return { text: "To whom?" };
      if (turn === 2) return calls(["reply", { text: "two", thread: "b" }]);
      return { text: "three" };
    },
  });
  await world.say("1", "a");
  await until(() => world.model.requests.length === 1);
  await world.say("2", "b");
  const last = await world.say("3", "c");
  slow.open();
  await world.outcome(last);

  expect(world.model.requests[1].news).toMatch(/thread b\]\n2\n\n.*thread c\]\n3/);
  expect(world.model.requests[2].news).toContain("Use reply for each thread that is waiting: b, c.");
  expect(await Promise.all(["a", "b", "c"].map((thread) => world.replies(thread)))).toEqual([
    ["one"],
    ["two"],
    ["three"],
  ]);
});

test("thoughts beside a call are never posted, and neither is a promise whose delegation failed", async () => {
  const promise = calls(["reply", { text: "On it." }], ["delegate", { title: "t", brief: "b", machine: "nas" }]);
  const world = await startWorld({
    script: ({ turn, news }) =>
      turn === 0 ? { ...promise, text: "Let me think.", reasoning: "Hmm." } : { text: news.split("\n")[1] },
  });
  await world.outcome(await world.say("go"));
  expect(await world.replies()).toEqual([expect.stringContaining('There is no machine named "nas".')]);
});

test("a message that the model leaves unanswered is not met with silence", async () => {
  const world = await startWorld({ script: () => ({ text: "" }) });
  expect(await world.outcome(await world.say("hello"))).toBe("settled");
  expect(await world.replies()).toEqual(["The model gave no answer to that. Try asking again."]);
  expect(world.model.requests).toHaveLength(2);
});

test("each task's end reaches its own thread once, though the Router's model is down and the brain restarts", async () => {
  let down = false;
  const worker = workerSays(start(untilFile("go")), ({ transcript }) => done(/\[Task: (\w+)/.exec(transcript)[1]));
  const world = await startWorld({
    script: (request) => (request.role === "router" && down ? { status: 503 } : worker(request)),
  });
  const laptop = await world.addMachine();
  const threads = ["a", "b", "c"];
  const messages = await Promise.all(threads.map((thread) => world.say(`job${thread}`, thread)));
  await until(() => requestsOf(world, "worker").length === 3);
  down = true;
  writeFileSync(join(laptop.workspace, "go"), "");
  await Promise.all(messages.map(world.outcome));
  await world.killBrain();
  down = false;
  await world.startBrain();
  await laptop.run("true");

  for (const thread of threads) {
    expect(await world.replies(thread)).toEqual(["On it.", expect.stringMatching(`is done:\njob${thread}$`)]);
  }
});

test("an outage is announced once, and the message is answered when it ends", async () => {
  const world = await startWorld({
    script: () => (world.model.requests.length <= 4 ? { status: 500 } : { text: "Hello." }),
  });
  expect(await world.outcome(await world.say("hi"))).toBe("settled");
  expect(await world.replies()).toEqual([expect.stringMatching(/can't go on yet.*500[\s\S]*keep trying/), "Hello."]);
});

test("a bad key is not retried, `ask` says so and fails, and the message is answered after a restart", async () => {
  const world = await startWorld({
    script: ({ headers }) =>
      headers.authorization === "Bearer good" ? { text: "Hello." } : { status: 401, text: "Bad key test-model-key" },
  });
  const asked = await world.farhand("ask", "hi", "--wait");
  expect(asked).toMatchObject({ code: 1, stdout: expect.stringContaining("FARHAND_MODEL_KEY") });
  expect(asked.stdout + world.brain.stderr).not.toContain("test-model-key");
  expect(world.model.requests).toHaveLength(1);

  await world.killBrain("SIGTERM");
  await world.startBrain({ FARHAND_MODEL_KEY: "good" });
  await expect.poll(async () => (await world.replies()).at(-1)).toBe("Hello.");
});

test("a Router that only ever looks things up is stopped", async () => {
  const world = await startWorld({ script: () => calls(["tasks", {}]) });
  expect(await world.outcome(await world.say("hi"))).toBe("stalled");
  expect(await world.replies()).toEqual([expect.stringContaining("too many turns in a row")]);
  expect(world.model.requests).toHaveLength(12);
});

test("each role calls its own model", async () => {
  const world = await startWorld({
    script: workerSays(done()),
    env: { FARHAND_ROUTER_MODEL: "light", FARHAND_WORKER_MODEL: "strong" },
  });
  await world.addMachine();
  await world.outcome(await world.say("go"));
  expect(world.model.requests.map(({ role, model }) => `${role} ${model}`)).toEqual([
    "router light",
    "worker strong",
    "router light",
  ]);
});

test("a report that shares a batch with a message isn't lost to that message's answer", async () => {
  const [slowRouter, slowWorker] = [gate(), gate()];
  const world = await startWorld({
    script(request) {
      const { role, news } = request;
      if (role === "worker") return slowWorker.opened.then(() => done("All green."));
      if (news.includes("hello")) return slowRouter.opened.then(() => ({ text: "Hi." }));
      return news.includes("2+2") ? { text: "4" } : plainRouter(request);
    },
  });
  await world.addMachine();
  const first = await world.say("build");
  await until(() => requestsOf(world, "worker").length === 1);
  await world.say("hello");
  await until(() => requestsOf(world, "router").length === 2);
  slowWorker.open();
  await expect.poll(() => world.tasks()).toMatchObject([{ state: "done" }]);
  await world.say("2+2");
  slowRouter.open();

  await world.outcome(first);
  expect(await world.replies()).toEqual([
    "On it.",
    "Hi.",
    "4",
    expect.stringMatching(/^"build" .* is done:\nAll green\./),
  ]);
});

test("a model that makes one call at a time can promise first and delegate next, and says nothing twice", async () => {
  const routerSays = [
    calls(["reply", { text: "On it." }]),
    calls(["delegate", { title: "t", brief: "b", follow: true }]),
    { text: "Done." },
    calls(["reply", { text: "You're welcome." }]),
    { text: "I have replied." },
  ];
  const world = await startWorld({ script: ({ role, turn }) => (role === "router" ? routerSays[turn] : done()) });
  await world.addMachine();
  await world.outcome(await world.say("go"));
  await world.outcome(await world.say("thanks"));
  expect(await world.replies()).toEqual(["On it.", "Done.", "You're welcome."]);
});

test("the Router's own answer isn't passed off as the owner's, and doesn't lift the cap on a task's calls", async () => {
  const world = await startWorld({
    env: { FARHAND_TASKS_MAX_STEPS: "3" },
    script(request) {
      const { role, news } = request;
      if (role === "worker") return calls(["report", { status: "question", text: "May I force-push?" }]);
      if (news.includes("has a question")) return calls(["steer", { task: taskIdIn(news), text: "Yes." }]);
      return news.includes("[Message") ? plainRouter(request) : { text: "" };
    },
  });
  await world.addMachine();
  await world.say("go");
  await expect.poll(() => world.tasks()).toMatchObject([{ state: "paused" }]);
  expect(requestsOf(world, "worker")[1].news).toContain("[Message from the Router, not the owner]\nYes.");
  expect(requestsOf(world, "worker")).toHaveLength(3);
});

test("a call that could be for either of two threads must say which, and only that one waits for its task", async () => {
  const slow = gate();
  const task = { title: "t", brief: "b" };
  const routerSays = [
    () => slow.opened.then(() => calls(["machines", {}])),
    () => calls(["delegate", task]),
    () =>
      calls(
        ["delegate", { ...task, thread: "a" }],
        ["reply", { text: "On it.", thread: "a" }],
        ["reply", { text: "4", thread: "b" }],
      ),
    () => ({ text: "" }),
  ];
  const world = await startWorld({ script: ({ turn }) => routerSays[turn]() });
  await world.addMachine("laptop", { run: false });
  await world.say("build", "a");
  await until(() => world.model.requests.length === 1);
  const sum = await world.say("2+2", "b");
  slow.open();

  expect(await world.outcome(sum)).toBe("settled");
  expect(world.model.requests[2].news).toContain("Say which thread: a or b.");
  expect(await world.tasks()).toMatchObject([{ thread: "a", state: "waiting_machine" }]);
});

test("a Router that never gets a quiet turn still lets go of what it has answered", async () => {
  const [ROUNDS, PER_ROUND] = [5, 40];
  const sayMany = () => Promise.all(Array.from({ length: PER_ROUND }, () => world.say("How is it going?")));
  const lastTurn = gate();
  const world = await startWorld({
    async script({ turn }) {
      if (turn === ROUNDS) await new Promise(lastTurn.open);
      await sayMany();
      return calls(["reply", { text: "Well." }]);
    },
  });
  await world.say("Hello.");
  await lastTurn.opened;
  const waiting = (await world.get("/v1/triggers?limit=1000")).items.filter(({ outcome }) => outcome === "waiting");
  // The hundred that it keeps at hand, those of its last turn, and those that it is reading.
  expect(waiting.length).toBeLessThanOrEqual(100 + 2 * PER_ROUND);
  expect(waiting.length).toBeGreaterThanOrEqual(100);
});
