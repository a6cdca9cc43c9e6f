/** `npm run chaos -- [--engine sqlite] [--seed 7] [--faults 1000] [--log FILE]`. docs/guarantees.md has a result. */
import { spawnSync } from "node:child_process";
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

// The small disks are mounted in a namespace, so that they end with the run.
const smallDisks = process.env.CHAOS_HAS_NAMESPACE === "1";
if (!smallDisks && process.getuid?.() === 0) {
  const again = ["--mount", process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const env = { ...process.env, CHAOS_HAS_NAMESPACE: "1" };
  process.exit(spawnSync("unshare", again, { stdio: "inherit", env }).status ?? 1);
}
if (!smallDisks) console.log("Only root can mount a small disk, so no job fills one in this run.");

const options = { ...values, faults: Number(values.faults), smallDisks, say: console.log };
const { wrong, logs, ...counts } = await runChaos(options);
if (values.log) writeFileSync(values.log, logs.join("\n").split("\n").sort().join("\n"));
console.log(counts);
console.log(wrong.length > 0 ? wrong.join("\n") : "The checker found nothing wrong.");
process.exit(wrong.length > 0 ? 1 : 0);
