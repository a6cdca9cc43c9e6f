/**
 * 500 Workers at once. First their model takes 5 s, and the overhead is the time from a reply to that Worker's next
 * request. Then it answers at once, which shows the most steps that a brain can take.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { gate, routerDoes } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { builds } from "./builds.ts";
import { cpuMs, startCountingPostgres } from "./database-load.ts";
import { inWorld } from "./direct.ts";
import { at, spread } from "./figures.ts";
import { addInstantMachine } from "./instant-machine.ts";
import { UNCAPPED } from "./thinking.ts";

const TASKS = 500;
const MODEL_MS = 5000;
/** Together they stay under the 12 turns that a Worker may take with no news. */
const STEPS = { paced: 4, rushed: 6 };
const LONGEST_RUSH_MS = 10_000;
const PER_MESSAGE = 20;
const SETTINGS = { ...UNCAPPED, FARHAND_TASKS_AT_ONCE: "500", FARHAND_MODEL_CALLS_AT_ONCE: "501" };

async function measure(build, postgres) {
  const [pace, rush, answeredAt, overheads] = [gate(), gate(), new Map(), []];
  const router = routerDoes(({ kind, text }) =>
    Array.from({ length: kind === "Message" ? PER_MESSAGE : 0 }, (_, index) => [
      "delegate",
      { title: String(Number(text) + index), brief: "Think." },
    ]),
  );
  let [begun, steps] = [0, 0];
  async function script(request) {
    if (request.role === "router") return request.news.includes("Created task_") ? { text: "On it." } : router(request);
    const { turn, transcript, signal } = request;
    const task = Number(/\[Task: (\d+)\]/.exec(transcript)[1]);
    turn === 0 ? begun++ : steps++;
    if (turn > 0 && turn <= STEPS.paced) overheads.push(performance.now() - answeredAt.get(task));
    if (turn === 0) await pace.opened.then(() => sleep((task / TASKS) * MODEL_MS));
    else if (turn < STEPS.paced) await sleep(MODEL_MS);
    else if (turn === STEPS.paced) await rush.opened;
    else if (turn === STEPS.paced + STEPS.rushed) await sleep(600_000, undefined, { signal });
    answeredAt.set(task, performance.now());
    return calls(["recall", { query: `step ${turn}` }]);
  }

  const env = { ...SETTINGS, FARHAND_DATABASE_URL: (await postgres?.createDatabase()) ?? "" };
  return inWorld({ build, script, env }, async (world) => {
    const load = async () => ({
      steps,
      at: performance.now(),
      brainMs: cpuMs(world.brain.pid),
      ...(await postgres?.load()),
    });
    /** What a step has cost, with all that the brain and the database did meanwhile. */
    async function during(start, isDone) {
      const before = await load();
      start();
      await until(() => isDone(performance.now() - before.at), 600_000);
      const after = await load();
      const each = (name, digits) => ((after[name] - before[name]) / (after.steps - before.steps)).toFixed(digits);
      const database = postgres
        ? `, ${each("databaseMs", 2)} ms of the database's, ${each("statements", 1)} statements`
        : "";
      return { rate: 1000 / each("at", 4), cost: `A step: ${each("brainMs", 2)} ms of the brain's CPU${database}` };
    }

    await addInstantMachine(world, "laptop");
    for (let first = 0; first < TASKS; first += PER_MESSAGE) {
      await world.say(String(first));
      await until(() => begun === first + PER_MESSAGE);
    }
    console.log(`${build.name}, on ${postgres ? "PostgreSQL" : "SQLite"}`);
    const paced = await during(pace.open, () => steps === TASKS * STEPS.paced);
    console.log(`  Overhead: ${spread(overheads, "ms")}, p95 ${at(overheads, 0.95).toFixed(1)} ms. ${paced.cost}`);
    const last = TASKS * (STEPS.paced + STEPS.rushed);
    const rushed = await during(rush.open, (ms) => steps === last || ms > LONGEST_RUSH_MS);
    console.log(`  At most ${rushed.rate.toFixed(0)} steps a second. ${rushed.cost}`);
    return rushed.rate;
  });
}

async function compareBuilds(postgres) {
  const rates = [];
  for (const build of builds()) rates.push(await measure(build, postgres));
  if (rates.length > 1) console.log(`  That is ${(rates[1] / rates[0]).toFixed(1)}x the release's steps a second.`);
}

export const tasksOnSqlite = () => compareBuilds(undefined);

export async function tasksOnPostgres() {
  const postgres = await startCountingPostgres();
  await compareBuilds(postgres).finally(postgres.stop);
}
