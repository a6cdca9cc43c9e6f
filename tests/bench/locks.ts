/**
 * The time that a brain on PostgreSQL spends under each lock. One task runs at a time, so nothing waits for a lock, and each
 * time includes the wait for the disk. A lock that is held for 2 ms a step allows 500 steps a second.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { done, routerDoes, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { cpuMs, startCountingPostgres } from "./database-load.ts";
import { inWorld } from "./direct.ts";
import { sum } from "./figures.ts";
import { addInstantMachine } from "./instant-machine.ts";
import { UNCAPPED } from "./thinking.ts";

const LOCKS = { global: "global, exclusive", machine: "machine", spend: "day's spend", feed: "feed counter" };
/** A Worker may take 12 turns with no news. */
const STEPS = 10;
const TASKS = { warmUp: 10, measured: 20 };
const KINDS = {
  none: { steps: 0 },
  plain: { steps: STEPS, reply: () => calls(["recall", { query: "anything" }]) },
  job: { steps: STEPS, reply: () => start("true") },
};

const router = routerDoes(({ kind, text }) =>
  kind === "Message" ? [["delegate", { title: text, brief: "Work." }]] : [],
);

function script(request) {
  if (request.role === "router") return request.news.includes("Created task_") ? { text: "On it." } : router(request);
  const { steps, reply } = KINDS[/\[Task: (\w+)\]/.exec(request.transcript)[1]];
  return request.turn < steps ? reply() : done();
}

/** Runs tasks of one kind, and gives what each cost. */
async function run(world, postgres, kind, count) {
  const load = async () => ({ brainMs: cpuMs(world.brain.pid), ...(await postgres.load()) });
  const ends = () => world.brain.stderr.split('state="done"').length;
  const [before, logged] = [await load(), world.brain.stderr.length];
  for (let task = 0; task < count; task++) {
    const endsBefore = ends();
    await world.say(kind);
    await until(() => ends() > endsBefore);
  }
  // The last task's report and folder are still being dealt with.
  await sleep(500);
  const after = await load();
  const costs = Object.keys(before).map((name) => [name, after[name] - before[name]]);
  const transactions = [...world.brain.stderr.slice(logged).matchAll(/^locks held (.*)/gm)].map(([, held]) =>
    JSON.parse(held),
  );
  for (const lock of Object.keys(LOCKS)) {
    const times = transactions.flatMap((held) => held[lock] ?? []);
    costs.push([`${lock}Ms`, sum(times)], [`${lock}Times`, times.length]);
  }
  return Object.fromEntries(costs.map(([name, total]) => [name, total / count]));
}

function print(title, cost) {
  const of = (name, digits = 2) => Math.max(0, cost(name)).toFixed(digits);
  console.log(
    `${title}: ${of("statements", 0)} statements, ${of("databaseMs")} ms of the database's CPU, ${of("brainMs")} ms of the brain's`,
  );
  for (const [lock, name] of Object.entries(LOCKS))
    console.log(`  ${name}: ${of(`${lock}Ms`)} ms in ${of(`${lock}Times`, 1)} transactions`);
}

export async function locks() {
  const postgres = await startCountingPostgres();
  const probe = new URL("lock-probe.js", import.meta.url);
  const env = { ...UNCAPPED, FARHAND_DATABASE_URL: await postgres.createDatabase(), NODE_OPTIONS: `--import=${probe}` };
  await inWorld({ script, env }, async (world) => {
    await addInstantMachine(world, "laptop");
    const costs = {};
    for (const kind of Object.keys(KINDS)) await run(world, postgres, kind, TASKS.warmUp);
    for (const kind of Object.keys(KINDS)) costs[kind] = await run(world, postgres, kind, TASKS.measured);
    print("A message, its task's start and end, and the answer", (name) => costs.none[name]);
    print("A step that starts no job", (name) => (costs.plain[name] - costs.none[name]) / STEPS);
    print(
      "A step that starts a job, with its reports and result",
      (name) => (costs.job[name] - costs.none[name]) / STEPS,
    );
  }).finally(postgres.stop);
}
