import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { balance } from "../support/replicas.ts";
import { makeWorld } from "../support/world.ts";
import { spread, timed } from "./figures.ts";

const ROUNDS = 10;

/** Ends the replica that leads, holds a machine's link and is in a model call, and times another's taking all three. */
export async function takeover() {
  const postgres = await startPostgres({ syncs: true });
  const env = { FARHAND_DATABASE_URL: await postgres.createDatabase() };
  const world = await makeWorld({ script: () => new Promise(() => {}), env });
  try {
    const { add } = balance(world);
    let current = await add().start();
    await world.addMachine();
    await world.say("Hello.");
    await until(() => world.model.requests.length === 1);
    const times = [];
    while (times.length < ROUNDS) {
      const [next, calls] = [await add().start(), world.model.requests.length];
      const hasTakenOver = () => world.model.requests.length > calls && next.process.stderr.includes("is online");
      times.push((await timed(() => current.kill().then(() => until(hasTakenOver)))) / 1000);
      current = next;
    }
    console.log(`after kill -9: ${spread(times, "s")}, at most ${Math.max(...times).toFixed(1)} s`);
  } finally {
    await world.close();
    await postgres.stop();
  }
}
