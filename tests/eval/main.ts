/**
 * `npm run eval:live -- [--gguf FILE] [--show] [NAME...]` tries the model that the environment names, which spends real
 * money, or else the weights in FILE.
 */
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { farhandHome } from "../../common/home.ts";
import { runRouting, runTask } from "./harness.ts";
import { startLlamaServer } from "./llama-server.ts";
import { ROUTING } from "./routing.ts";
import { TASKS } from "./tasks.ts";

const MODEL_VARIABLES =
  /^(FARHAND_(MODEL|ROUTER|WORKER|BUDGET)_|(DEEPSEEK|ANTHROPIC|OPENAI|GEMINI|OPENROUTER)_API_KEY$|NODE_EXTRA_CA_CERTS$)/;
/** With --gguf, no variable may send a role or a fallback to a paid model. */
const LIMIT_VARIABLES = /^FARHAND_(BUDGET_|\w+_(CONTEXT|MAX_OUTPUT|IDLE_SECONDS)$)/;

const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => MODEL_VARIABLES.test(name)));
const pricesFile = join(farhandHome(), "prices.toml");
const models = { env, prices: existsSync(pricesFile) && readFileSync(pricesFile) };

const all = [
  ...TASKS.map((one) => ({ ...one, kind: "tasks", run: runTask })),
  ...ROUTING.map((one) => ({ ...one, kind: "routing cases", run: runRouting })),
];
const results = [];
// Exiting, unlike dying of the signal, stops llama-server too.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(2));
try {
  const options = { gguf: { type: "string" }, show: { type: "boolean" } };
  const { values, positionals: named } = parseArgs({ options, allowPositionals: true });
  const unknown = named.find((name) => !all.some((one) => one.name === name));
  if (unknown) throw new Error(`There is no case "${unknown}". They are ${all.map(({ name }) => name).join(", ")}.`);
  if (values.gguf) {
    const limits = Object.entries(env).filter(([name]) => LIMIT_VARIABLES.test(name));
    const served = await startLlamaServer(resolve(process.env.INIT_CWD ?? "", values.gguf));
    models.env = { ...served, ...Object.fromEntries(limits) };
  }
  for (const one of all.filter(({ name }) => named.length === 0 || named.includes(name))) {
    const result = await one.run(one, models);
    results.push({ ...result, kind: one.kind });
    console.log(
      `${result.passed ? "pass" : "FAIL"}  ${one.name.padEnd(22)}${result.calls} calls, ${result.tokens} tokens  ${result.fault ?? ""}`.trimEnd(),
    );
    if (values.show) for (const line of result.transcript) console.log(`      ${line}`);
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
process.exit(results.every(({ passed }) => passed) ? 0 : 1);
