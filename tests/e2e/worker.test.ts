import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, gate, jobIdIn, requestsOf, start, untilFile, workerSays } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";

/** Gives one task to a Worker with these replies. `news` is what it was shown before each. */
async function begin(replies, options = {}) {
  const world = await startWorld({ script: workerSays(...replies), ...options });
  const laptop = await world.addMachine();
  const message = await world.say("work");
  return {
    world,
    laptop,
    file: (name) => join(laptop.workspace, name),
    outcome: () => world.outcome(message),
    task: async () => (await world.tasks())[0],
    news: () => requestsOf(world, "worker").map(({ news }) => news),
  };
}

test("a turn's jobs run in order, and a failed edit skips the rest", async () => {
  const { outcome, news, file } = await begin([
    calls(
      ["write", { path: "a/note.txt", content: "one\n" }],
      ["edit", { path: "a/note.txt", old: "one", new: "two" }],
      ["start", { command: "cat a/note.txt" }],
    ),
    calls(
      ["edit", { path: "a/note.txt", old: "absent", new: "x" }],
      ["start", { command: "touch ran" }],
      ["write", { path: "written", content: "" }],
    ),
    done(),
  ]);
  await outcome();

  expect(news()).toHaveLength(3);
  expect(news()[1]).toMatch(/exited with code 0\]\ntwo/);
  expect(news()[2].match(/Not run, because a write or edit before it failed/g)).toHaveLength(2);
  expect([existsSync(file("ran")), existsSync(file("written"))]).toEqual([false, false]);
});

test("the model gets clean text, both ends of a long output, and the middle on request", async () => {
  const noisy = String.raw`printf '\033[31mred\033[0m\n10%%\r50%%\r100%%\na\000b\377\303'; sleep 0.2; printf '\251\n'`;
  const { outcome, news } = await begin([
    start(noisy),
    start("seq 1 100000; sleep 60 & echo LAST"),
    ({ news }) => calls(["use", { tool: "output", args: { job: jobIdIn(news), offset: 300_000 } }]),
    done(),
  ]);
  await outcome();

  expect(news()[1]).toMatch(/\]\nred\n100%\nab\ufffdé$/);
  expect(news()[2]).toMatch(
    /left processes running.*\]\n1\n2\n[\s\S]*\[580900 bytes left out.*offset 2000\.\][\s\S]*100000\nLAST$/,
  );
  expect(news()[2].length).toBeLessThan(9000);
  expect(news()[3]).toContain("\n51853\n51854\n");
});

test("a command that asks something is shown to the Worker, who answers it", async () => {
  const { outcome, news } = await begin([
    start('read -p "Name? " name; echo "Hello, $name"', { pty: true, expect: 1 }),
    ...Array(12).fill(({ news, transcript }) => {
      if (news.includes("exited")) return done();
      const isAsking = news.endsWith("Name?") && !transcript.includes("Sent 4 bytes");
      return isAsking ? calls(["use", { tool: "input", args: { job: jobIdIn(news), text: "Ada\n" } }]) : { text: "" };
    }),
  ]);
  await outcome();

  expect(news()).toContainEqual(expect.stringMatching(/is still running after \d+ s.*\]\nName\?/));
  expect(news().at(-1)).toMatch(/exited with code 0\][\s\S]*Hello, Ada/);
});

test("a background job lets the Worker carry on, can be stopped, and doesn't outlive its task", async () => {
  const { world, outcome, news } = await begin([
    start(`touch up; ${untilFile("never")}`, { background: true }),
    start(untilFile("up")),
    ({ transcript }) => calls(["stop", { job: jobIdIn(transcript) }]),
    start(untilFile("never"), { background: true }),
    done(),
  ]);
  await outcome();

  expect(news()[3]).toMatch(/Stopping job_\w+\.[\s\S]*was stopped/);
  await expect
    .poll(async () => (await world.jobs()).map(({ state }) => state))
    .toEqual(["stopped", "exited", "stopped"]);
});

test("a question reaches the owner, and the answer resumes the task", async () => {
  const { world, outcome, task, news } = await begin([
    calls(["report", { status: "question", text: "Tabs or spaces?" }]),
    done(),
  ]);
  await expect.poll(() => world.replies()).toContain("It has a question: Tabs or spaces?");
  const { id, state } = await task();
  expect(state).toBe("waiting_user");
  expect((await world.farhand("task", "show", id)).stdout).toMatch(/waiting_user on laptop[\s\S]*Tabs or spaces\?/);

  await world.farhand("task", "steer", id, "Tabs.");
  expect(await outcome()).toBe("settled");
  expect(news()[1]).toContain("[Message from the owner]\nTabs.");
  expect(JSON.parse((await world.farhand("tasks", "--json")).stdout).items).toMatchObject([{ id, state: "done" }]);
});

test("a Worker can't finish past an instruction it hasn't read, or a result it hasn't seen", async () => {
  const slow = gate();
  const { world, outcome, task, news, file } = await begin([
    () => slow.opened.then(() => done("Too early.")),
    calls(["start", { command: untilFile("go") }], ["report", { status: "done", text: "Unseen." }]),
    done("Still unseen."),
    () => {
      writeFileSync(file("go"), "");
      return { text: "" };
    },
    done("Properly."),
  ]);
  await until(() => news().length === 1);
  await world.post(`/v1/tasks/${(await task()).id}/steer`, { text: "Also do this." });
  slow.open();
  await outcome();

  expect(news()[1]).toMatch(/a new message has come[\s\S]*Also do this\./);
  for (const refusal of news().slice(2, 4))
    expect(refusal).toContain("you haven't seen how your last calls turned out");
  expect((await task()).note).toBe("Properly.");
});

test("a Worker that stops without a report is reminded once, and then its text is reported for it", async () => {
  const { outcome, task, news } = await begin([{ text: "All fixed." }, { text: "" }]);
  await outcome();
  expect(news()[1]).toContain("call report");
  expect(await task()).toMatchObject({ state: "done", note: expect.stringMatching(/without a report.*\nAll fixed\./) });
});

test("a cut or broken reply never runs a tool", async () => {
  let broken = true;
  const { outcome, news, file } = await begin([
    { ...start("echo cut >> ran"), finish: "length" },
    () => {
      const cut = broken;
      broken = false;
      return { ...start(`echo ${cut ? "broken" : "whole"} >> ran`), cut };
    },
    calls(["start", '{"command": "echo half >> ran']),
    calls(["shell", {}]),
    calls(["start", { cmd: "ls" }]),
    done(),
  ]);
  await outcome();

  expect(readFileSync(file("ran"), "utf8")).toBe("whole\n");
  const causes = [
    /Not run: .*Send less/,
    /Send less/,
    /exited/,
    /not valid JSON/,
    /no tool "shell"/,
    /Wrong arguments.*command/,
  ];
  expect(news().slice(1)).toEqual(causes.map((cause) => expect.stringMatching(cause)));
});

test("a task that makes too many model calls pauses, and a word from the owner resumes it", async () => {
  const { world, outcome, task, news } = await begin([start("true"), start("true"), done()], {
    env: { FARHAND_TASKS_MAX_STEPS: "2" },
  });
  expect(await outcome()).toBe("stalled");
  expect((await world.replies()).at(-1)).toContain("is paused. It has made 2 model calls");
  expect(news()).toHaveLength(2);

  await world.farhand("task", "steer", (await task()).id, "continue");
  expect(await outcome()).toBe("settled");
});

test("a stop needs no model: it lands while one hangs, and abandons the call", async () => {
  const { world, task, news } = await begin([() => gate().opened]);
  await until(() => news().length === 1);
  const stopped = await world.farhand("task", "stop", (await task()).id);

  expect(stopped.stdout).toContain("is cancelled");
  await expect.poll(() => requestsOf(world, "worker")[0].signal.aborted).toBe(true);
  await expect.poll(() => world.replies()).toContain('"work" was cancelled.');
  expect(requestsOf(world, "router")).toHaveLength(1);
});

test("tasks run side by side up to the limit, and the next starts when one ends", async () => {
  const { world, file } = await begin([start(untilFile("go")), done()], { env: { FARHAND_TASKS_AT_ONCE: "2" } });
  const states = async () => (await world.tasks()).map(({ state }) => state).sort();
  await world.say("second");
  await world.say("third");
  await expect.poll(async () => (await world.jobs()).map(({ state }) => state)).toEqual(["running", "running"]);
  await expect.poll(states).toEqual(["queued", "working", "working"]);

  writeFileSync(file("go"), "");
  await expect.poll(states).toEqual(["done", "done", "done"]);
});

test("a Worker may wait for a background job at no cost, and its answer to a message reaches the thread", async () => {
  const { world, outcome, task, news, file } = await begin([
    start(untilFile("go"), { background: true }),
    { text: "Building." },
    { text: "" },
    calls(["report", { status: "progress", text: "Half way." }]),
    ({ news }) => (news.includes("exited") ? done() : start(untilFile("go"))),
    ({ transcript }) => (transcript.match(/exited with/g).length === 2 ? done() : { text: "" }),
    done(),
  ]);
  await expect
    .poll(task)
    .toMatchObject({ state: "working", note: expect.stringMatching(/in the background.*Building\.$/s) });
  expect(news()).toHaveLength(3);
  await world.farhand("task", "steer", (await task()).id, "How far are you?");
  await expect.poll(() => world.replies()).toContain("It reports: Half way.");

  writeFileSync(file("go"), "");
  await outcome();
  expect((await task()).state).toBe("done");
});

test("a Worker sleeps until a command prints its cue, however that is coloured, split or buried, and shows its plan", async () => {
  const server = String.raw`${untilFile("go")}; seq 200000; printf '\033[1mLISTEN\033[0mi'; sleep 0.1; echo ng; seq 200000; sleep 600`;
  const { world, outcome, news, file, task } = await begin([
    calls(
      ["report", { status: "progress", text: "Starting.", plan: "[ ] serve" }],
      ["start", { command: server, background: true, until: "error|listening" }],
    ),
    start("echo ended first", { until: "never" }),
    done(),
  ]);
  await until(async () => (await world.jobs())[0]?.state === "running");
  expect(news()).toHaveLength(1);
  writeFileSync(file("go"), "");
  await outcome();

  expect(news().slice(1)).toEqual([
    expect.stringContaining("has printed what you waited for"),
    expect.stringContaining("code 0]\nended first"),
  ]);
  expect((await world.farhand("task", "show", (await task()).id)).stdout).toMatch(/^done [\s\S]*Plan:\n\[ \] serve/m);
});
