/** `npm run bench` takes every measure, and `npm run bench -- idle` one. docs/performance.md has the results. */
import { cpus } from "node:os";
import { makeWorld } from "../support/world.ts";
import { dashboard } from "./dashboard.ts";
import { idle } from "./idle.ts";
import { shortCommand } from "./short-command.ts";
import { stepCost } from "./step.ts";
import { triggers } from "./triggers.ts";
import { wake } from "./wake.ts";

const MEASURES = { "short-command": shortCommand, idle, wake, step: stepCost, triggers, dashboard };

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MEASURES)) {
  if (!MEASURES[name]) throw new Error(`The measures are ${Object.keys(MEASURES).join(", ")}.`);
  console.log(`\n${name}`);
  const world = await makeWorld();
  try {
    await world.startBrain();
    await MEASURES[name](world);
  } finally {
    await world.close();
  }
}
