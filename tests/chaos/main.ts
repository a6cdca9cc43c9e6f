/** `npm run chaos -- [--engine sqlite] [--seed 7] [--faults 1000] [--log FILE]`. docs/guarantees.md has a result. */
import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { runChaos } from "./run.ts";

const text = (given) => ({ type: "string", default: given });
const { values } = parseArgs({
  options: { engine: text("postgres"), seed: text("1"), faults: text("1000"), log: text("") },
});
if (!["postgres", "sqlite"].includes(values.engine) || !(Number(values.faults) > 0)) {
  console.error("--engine is postgres or sqlite, and --faults a number.");
  process.exit(2);
}

const { wrong, logs, ...counts } = await runChaos({ ...values, faults: Number(values.faults), say: console.log });
if (values.log) writeFileSync(values.log, logs.join("\n").split("\n").sort().join("\n"));
console.log(counts);
console.log(wrong.length > 0 ? wrong.join("\n") : "The checker found nothing wrong.");
process.exit(wrong.length > 0 ? 1 : 0);
