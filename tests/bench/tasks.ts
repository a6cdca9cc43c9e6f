/** The time from the end of a Worker's reply to the arrival of its next request, with many Workers at once. */
import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { gate, routerDoes } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { addMachine, inWorld } from "./direct.ts";
import { at, spread } from "./figures.ts";
import { UNCAPPED } from "./thinking.ts";

const COUNTS = { SQLite: [250, 500], PostgreSQL: [100, 500] };
const MODEL_MS = 5000;
const STEPS = 6;
const PER_MESSAGE = 10;
const SETTINGS = { ...UNCAPPED, FARHAND_TASKS_AT_ONCE: "500", FARHAND_MODEL_CALLS_AT_ONCE: "501" };

async function measure(count, engine, env) {
  const [allBegun, answeredAt, overheads] = [gate(), new Map(), []];
  const router = routerDoes(({ kind, text }) =>
    Array.from({ length: kind === "Message" ? PER_MESSAGE : 0 }, (_, index) => [
      "delegate",
      { title: String(Number(text) + index), brief: "Think." },
    ]),
  );
  let begun = 0;
  async function script(request) {
    if (request.role === "router") return request.news.includes("Created task_") ? { text: "On it." } : router(request);
    const task = Number(/\[Task: (\d+)\]/.exec(request.transcript)[1]);
    if (request.turn === 0) {
      begun++;
      await allBegun.opened.then(() => sleep((task / count) * MODEL_MS));
    } else {
      overheads.push(performance.now() - answeredAt.get(task));
      await sleep(request.turn < STEPS ? MODEL_MS : 600_000, undefined, { signal: request.signal });
    }
    answeredAt.set(task, performance.now());
    return calls(["recall", { query: `step ${request.turn}` }]);
  }
  await inWorld({ script, env: { ...SETTINGS, ...env } }, async (world) => {
    await addMachine(world, "laptop", { unconfined: true });
    for (let first = 0; first < count; first += PER_MESSAGE) {
      await world.say(String(first));
      await until(() => begun === first + PER_MESSAGE);
    }
    allBegun.open();
    await until(() => overheads.length === count * STEPS, 600_000);
  });
  console.log(`${count} tasks on ${engine}: ${spread(overheads, "ms")}, p95 ${at(overheads, 0.95).toFixed(1)} ms`);
}

export async function tasks() {
  for (const count of COUNTS.SQLite) await measure(count, "SQLite", {});
  const postgres = await startPostgres({ syncs: true });
  try {
    for (const count of COUNTS.PostgreSQL)
      await measure(count, "PostgreSQL", { FARHAND_DATABASE_URL: await postgres.createDatabase() });
  } finally {
    await postgres.stop();
  }
}
