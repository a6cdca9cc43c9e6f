/** Five hours of messages in five minutes, three ways. The model is scripted, so this measures scheduling alone. */
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { done, heardBy, start } from "../support/scripts.ts";
import { seeded } from "../support/seeded.ts";
import { calls } from "../support/test-world.ts";
import { addMachine, inWorld, together } from "./direct.ts";
import { at, median, sum } from "./figures.ts";
import { thinkingMs, UNCAPPED } from "./thinking.ts";

const SCALE = 60;
const MINUTE_MS = 60_000 / SCALE;
const DAY = { minutes: 300, requests: 20, followUpsEach: 4, questions: 200, commandsEach: 4 };
const RUNS = 5;
const WAYS = {
  "as built": { atOnce: 8 },
  "without pass-through": { atOnce: 8, viaRouter: true },
  "one Worker at a time": { atOnce: 1 },
};

function dayOf(seed) {
  const random = seeded(seed);
  const some = (length, make) => Array.from({ length }, (_, index) => make(index));
  const work = some(DAY.requests, (index) => ({
    name: `work${index}`,
    at: random() * DAY.minutes,
    commands: some(DAY.commandsEach, () => 2 + 2 * random()),
    followUps: some(DAY.followUpsEach, () => 1.5 * (0.5 + random() / 2)),
    idealMs: 0,
  }));
  return { work, questions: some(DAY.questions, () => random() * DAY.minutes) };
}

/** A task's ideal is its commands and the model calls that it can't do without, with nothing before or between them. */
function scriptOf(work, counts) {
  const named = (name) => work.find((task) => task.name === name);
  let before = "";
  function router(request, ms) {
    const heard = heardBy(request);
    if (heard.length > 0) counts.decisions++;
    const text = request.prompt + request.transcript;
    if (text.startsWith(before)) counts.cached += before.length / 4;
    before = text;
    const made = heard.flatMap(({ kind, thread, text }) => {
      const [task, [id] = []] = [named(thread), /task_\w+/.exec(text) ?? []];
      if (!task) return [...(id ? [["steer", { task: id, text }]] : []), ["reply", { thread, text: "Noted." }]];
      task.idealMs += ms;
      if (kind === "Task") return [["reply", { thread, text: `${thread} is done.` }]];
      return [
        ["delegate", { title: thread, brief: text, thread }],
        ["reply", { thread, text: "On it." }],
      ];
    });
    return made.length > 0 ? calls(...made) : { text: "" };
  }
  function worker({ transcript }, ms) {
    const task = named(/\[Task: (\w+)\]/.exec(transcript)[1]);
    const [started, ended] = [/job_\w+ submitted/g, /` exited/g].map((sign) => transcript.match(sign)?.length ?? 0);
    if (ended < started) return { text: "Noted." };
    const commandMs = (task.commands[started] ?? 0) * MINUTE_MS;
    task.idealMs += ms + commandMs;
    return commandMs ? start(`sleep ${commandMs / 1000}`) : done();
  }
  return async (request) => {
    const ms = thinkingMs(request) / SCALE;
    await sleep(ms);
    return (request.role === "router" ? router : worker)(request, ms);
  };
}

async function live(world, { work, questions }, viaRouter) {
  const after = (minutes) => sleep(minutes * MINUTE_MS);
  async function request(task) {
    await after(task.at);
    const { id } = await world.say("Please look into this, and fix it.", task.name);
    for (const gap of task.followUps) {
      await after(gap);
      const about = await until(async () => (await world.get(`/v1/messages/${id}`)).tasks[0]);
      await (viaRouter ? world.say(`About ${about}: one more detail.`) : world.say("One more detail.", task.name));
    }
    await until(async () => (await world.replies(task.name)).length > 1 || sleep(5000), 600_000);
    const { items } = await world.get(`/v1/threads/${task.name}/messages`);
    return Date.parse(items.at(-1).at) - Date.parse(items[0].at);
  }
  const asked = questions.map((minute) => after(minute).then(() => world.say("A quick question: how is it going?")));
  return (await Promise.all([Promise.all(work.map(request)), ...asked]))[0];
}

async function run({ atOnce, viaRouter }, seed) {
  const [day, counts] = [dayOf(seed), { decisions: 0, cached: 0 }];
  const env = { ...UNCAPPED, FARHAND_TASKS_AT_ONCE: String(atOnce) };
  await sleep(seed * 2000);
  return inWorld({ script: scriptOf(day.work, counts), env }, async (world) => {
    const forgetting = setInterval(() => world.model.requests.splice(0), 1000);
    await addMachine(world, "laptop");
    const times = await live(world, day, viaRouter).finally(() => clearInterval(forgetting));
    return { ...counts, times, overIdeal: sum(times) / sum(day.work.map(({ idealMs }) => idealMs)) };
  });
}

export async function workingDay() {
  for (const [name, way] of Object.entries(WAYS)) {
    const results = await together(Array.from({ length: RUNS }, (_, seed) => run(way, seed)));
    function figure(of, digits) {
      const values = results.map(of);
      const [middle, low, high] = [median(values), Math.min(...values), Math.max(...values)];
      return `${middle.toFixed(digits)} (${low.toFixed(digits)} to ${high.toFixed(digits)})`;
    }
    const minutes = (share) => figure(({ times }) => at(times, share) / MINUTE_MS, 1);
    console.log(`${name}: p50 ${minutes(0.5)} and p95 ${minutes(0.95)} minutes`);
    console.log(`  ${figure(({ overIdeal }) => overIdeal, 3)} times the ideal`);
    console.log(
      `  Router: ${figure(({ decisions }) => decisions, 0)} decisions, ${figure(({ cached }) => cached / 1e6, 2)} million cached tokens`,
    );
  }
}
