/**
 * 500 Workers that start a command in every turn, with a model that takes 5 s. The overhead is the time from a reply to that
 * Worker's next request: its commit, the offer, three reports, the result and the start of the next step.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { gate, routerDoes, start } from "../support/scripts.ts";
import { builds } from "./builds.ts";
import { cpuMs, startCountingPostgres } from "./database-load.ts";
import { inWorld } from "./direct.ts";
import { at, spread } from "./figures.ts";
import { addInstantMachine } from "./instant-machine.ts";
import { UNCAPPED } from "./thinking.ts";

const TASKS = Number(process.env.BENCH_TASKS ?? 500);
const MACHINES = Number(process.env.BENCH_MACHINES ?? 5);
const MODEL_MS = 5000;
const STEPS = 4;
/** A build that can't keep up is judged by the steps that it has taken by then. */
const LONGEST_MS = 30_000;
const PER_MESSAGE = 25;
const SETTINGS = { ...UNCAPPED, FARHAND_TASKS_AT_ONCE: "500", FARHAND_MODEL_CALLS_AT_ONCE: "600" };

async function measure(build, postgres) {
  const [pace, answeredAt, overheads] = [gate(), new Map(), []];
  const delegation = (task) => ["delegate", { title: String(task), brief: "Work.", machine: `m${task % MACHINES}` }];
  const router = routerDoes(({ kind, text }) =>
    Array.from({ length: kind === "Message" ? PER_MESSAGE : 0 }, (_, index) => delegation(Number(text) + index)),
  );
  let begun = 0;
  async function script(request) {
    if (request.role === "router") return request.news.includes("Created task_") ? { text: "On it." } : router(request);
    const { turn, transcript, signal } = request;
    const task = Number(/\[Task: (\d+)\]/.exec(transcript)[1]);
    if (turn === 0) {
      begun++;
      await pace.opened.then(() => sleep((task / TASKS) * MODEL_MS));
    } else {
      overheads.push(performance.now() - answeredAt.get(task));
      await sleep(turn < STEPS ? MODEL_MS : 600_000, undefined, { signal });
    }
    answeredAt.set(task, performance.now());
    return start(`echo ${turn}`);
  }

  const env = { ...SETTINGS, FARHAND_DATABASE_URL: (await postgres?.createDatabase()) ?? "" };
  await inWorld({ build, script, env }, async (world) => {
    for (let index = 0; index < MACHINES; index++) await addInstantMachine(world, `m${index}`);
    for (let first = 0; first < TASKS; first += PER_MESSAGE) {
      await world.say(String(first));
      await until(() => begun === first + PER_MESSAGE);
    }
    const load = async () => ({ at: performance.now(), brainMs: cpuMs(world.brain.pid), ...(await postgres?.load()) });
    const before = await load();
    pace.open();
    await until(() => overheads.length === TASKS * STEPS || performance.now() - before.at > LONGEST_MS, 600_000);
    const [taken, after] = [[...overheads], await load()];
    const each = (name) => ((after[name] - before[name]) / taken.length).toFixed(1);
    const database = postgres ? `, ${each("databaseMs")} ms of the database's, ${each("statements")} statements` : "";
    console.log(`${build.name}, on ${postgres ? "PostgreSQL" : "SQLite"}: ${TASKS} tasks on ${MACHINES} machines`);
    if (taken.length === 0) return console.log(`  No Worker got a result in ${LONGEST_MS / 1000} s.`);
    console.log(`  Overhead: ${spread(taken, "ms")}, p95 ${at(taken, 0.95).toFixed(1)} ms`);
    console.log(
      `  ${taken.length} of ${TASKS * STEPS} steps. Each: ${each("brainMs")} ms of the brain's CPU${database}`,
    );
  });
}

export async function jobTasksOnSqlite() {
  for (const build of builds()) await measure(build, undefined);
}

export async function jobTasksOnPostgres() {
  const postgres = await startCountingPostgres();
  try {
    for (const build of builds()) await measure(build, postgres);
  } finally {
    await postgres.stop();
  }
}
