/** `npm run eval:live [-- NAME...]` tries the model that the environment names. It spends real money. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { farhandHome } from "../../common/home.ts";
import { runRouting, runTask } from "./harness.ts";
import { ROUTING } from "./routing.ts";
import { TASKS } from "./tasks.ts";

const MODEL_VARIABLES =
  /^(FARHAND_(MODEL|ROUTER|WORKER|BUDGET)_|(DEEPSEEK|ANTHROPIC|OPENAI|GEMINI|OPENROUTER)_API_KEY$|NODE_EXTRA_CA_CERTS$)/;

const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => MODEL_VARIABLES.test(name)));
const pricesFile = join(farhandHome(), "prices.toml");
const models = { env, prices: existsSync(pricesFile) && readFileSync(pricesFile) };

const all = [
  ...TASKS.map((one) => ({ ...one, kind: "tasks", run: runTask })),
  ...ROUTING.map((one) => ({ ...one, kind: "routing cases", run: runRouting })),
];
const named = process.argv.slice(2);
const results = [];
try {
  const unknown = named.find((name) => !all.some((one) => one.name === name));
  if (unknown) throw new Error(`There is no case "${unknown}". They are ${all.map(({ name }) => name).join(", ")}.`);
  for (const one of all.filter(({ name }) => named.length === 0 || named.includes(name))) {
    const result = await one.run(one, models);
    results.push({ ...result, kind: one.kind });
    console.log(
      `${result.passed ? "pass" : "FAIL"}  ${one.name.padEnd(22)}${result.calls} calls, ${result.tokens} tokens  ${result.fault ?? ""}`.trimEnd(),
    );
  }
} catch (error) {
  console.error(`${error.message}\nThere is no score.`);
  process.exit(2);
}

for (const kind of new Set(results.map(({ kind }) => kind))) {
  const ofKind = results.filter((result) => result.kind === kind);
  console.log(`${ofKind.filter(({ passed }) => passed).length} of ${ofKind.length} ${kind} passed.`);
}
const cost = results.some(({ costUsd }) => costUsd === null)
  ? "unknown"
  : `$${results.reduce((sum, { costUsd }) => sum + costUsd, 0).toFixed(4)}`;
console.log(
  `Models: ${[...new Set(results.flatMap(({ models }) => models))].join(", ")}. Cost: ${cost}. One run of each, so expect some spread.`,
);
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;
