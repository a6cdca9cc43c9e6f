/** The real brain and daemon fix a failing test while their link is cut halfway. Only the model is scripted. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../tests/support/programs.ts";
import { makeWorld } from "../tests/support/world.ts";

const REQUEST = "run the tests in shop on my laptop and fix what fails";

const SHOP = {
  ".gitignore": "runs.log\n",
  "cart.mjs": "export const total = (items) => items.reduce((sum, { price, count }) => sum + price + count, 0);\n",
  "cart.test.mjs": `import { appendFileSync } from "node:fs";
import { total } from "./cart.mjs";

appendFileSync("runs.log", "started\\n");
await new Promise((resolve) => setTimeout(resolve, 2000));
const got = total([{ price: 5, count: 3 }]);
console.log(got === 15 ? "ok: three at 5 cost 15" : \`FAIL: three at 5 should cost 15, not \${got}\`);
appendFileSync("runs.log", "finished\\n");
process.exitCode = got === 15 ? 0 : 1;
`,
};

const call = (name, args) => ({ name, args });
const runTests = call("start", { command: "node cart.test.mjs" });

/** Each reply depends on what the request shows, so the demo can't pass unless the real parts did their work. */
function script({ role, news }) {
  if (role === "router") {
    const [, report] = news.split(/(?:is done|failed)\]\n/);
    if (report) return { text: report.split("\n")[0] };
    const task = { title: "Fix shop", brief: REQUEST, machine: "laptop", folder: "shop" };
    return { calls: [call("delegate", task), call("reply", { text: "On it." })] };
  }
  if (news.includes("[Task:")) return { calls: [runTests] };
  if (news.includes("FAIL: three at 5")) return { calls: [call("read", { path: "cart.mjs" })] };
  if (news.includes("price + count")) {
    return { calls: [call("edit", { path: "cart.mjs", old: "price + count", new: "price * count" }), runTests] };
  }
  const fixed = { status: "done", text: "total() added price and count. It multiplies them now, and the test passes." };
  return { calls: [call("report", news.includes("ok: three at 5") ? fixed : { status: "failed", text: news })] };
}

const narrate = (line) => console.log(`\n== ${line}`);

async function demonstrate(world) {
  await world.startBrain();
  const laptop = await world.addMachine("laptop");
  const shop = join(laptop.workspace, "shop");
  const git = (...args) => execFileSync("git", args, { cwd: shop, env: laptop.env, encoding: "utf8", stdio: "pipe" });
  const runs = async (word) => {
    const log = join((await world.tasks())[0]?.place?.path ?? shop, "runs.log");
    return existsSync(log) ? readFileSync(log, "utf8").split(word).length - 1 : 0;
  };
  mkdirSync(shop);
  for (const [name, content] of Object.entries(SHOP)) writeFileSync(join(shop, name), content);
  git("init");
  git("add", ".");
  git("-c", "user.name=Demo", "-c", "user.email=demo@example.invalid", "commit", "-m", "Add the cart");

  narrate(`farhand ask "${REQUEST}" --wait`);
  const asking = world.start(["ask", REQUEST, "--wait"], { echo: true });
  await until(async () => (await runs("started")) === 1);
  narrate("The test is running. Cutting the link between laptop and brain.");
  laptop.relay.cut();
  await until(async () => (await runs("finished")) === 1);
  narrate("The test has ended with the link down, and its result waits on the laptop. Restoring the link.");
  laptop.relay.restore();
  await asking.finished;

  const [{ id, state }] = await world.tasks();
  const started = await runs("started");
  narrate(`farhand task accept ${id}`);
  await world.start(["task", "accept", id], { echo: true }).finished;
  narrate("git diff");
  console.log(git("diff").trimEnd());
  const jobs = await world.jobs();
  const asked = jobs.filter(({ kind }) => kind === "command").length;
  narrate(`The task is ${state}. The test was asked for ${asked} times and started ${started} times.`);
  return state === "done" && started === asked;
}

console.log("The model in this demo is SCRIPTED: its replies are written in scripts/demo.ts, and no key is used.");
console.log("The brain, the daemon, their link and the commands are real, in a temporary folder.");
const world = await makeWorld({ script });
const interrupted = new Promise((resolve) => process.on("SIGINT", () => resolve(false)));
try {
  process.exitCode = (await Promise.race([demonstrate(world), interrupted])) ? 0 : 1;
} catch (error) {
  console.error(`The demo failed: ${error.message}`);
  process.exitCode = 1;
}
await world.close();
process.exit();
