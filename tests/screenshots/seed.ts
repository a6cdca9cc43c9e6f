/** Gives a new brain a month of use: tasks in every state, a conversation, notes, costs and refused webhooks. */
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { addDays } from "../../common/zoned-time.ts";
import { addUsage } from "../support/past-usage.ts";
import { until } from "../support/programs.ts";

const call = (name, args) => ({ calls: [{ name, args }] });
const report = (status, text, plan = undefined) => call("report", { status, text, plan });

const SHOP = {
  "src/cart.ts": `import { taxOn } from "./tax.ts";

export interface Item {
  price: number;
  count: number;
}

/** What the customer pays, in cents. */
export function total(items: Item[]): number {
  const net = items.reduce((sum, { price, count }) => sum + price * count, 0);
  return net + taxOn(net) + taxOn(net);
}
`,
  "src/tax.ts": "export const taxOn = (net: number) => Math.round(net * 0.2);\n",
  "README.md": "# Shop\n",
};

/** What the owner asks for, the state that the task comes to rest in, and its Worker's turns. */
const TASKS = {
  "Count the lines of the shop": {
    rests: "done",
    turns: [call("start", { command: "wc -l src/*.ts" }), report("done", "There are **13 lines** in two files.")],
  },
  "Deploy the shop to staging": {
    rests: "failed",
    turns: [
      call("start", { command: "echo 'deploy: no such target: staging' >&2; exit 2" }),
      report("failed", "There is no `staging` target. The repository has no deployment script at all."),
    ],
  },
  "Fix the total, which is too high": {
    rests: "done",
    turns: [
      call("read", { path: "src/cart.ts" }),
      call("edit", { path: "src/cart.ts", old: " + taxOn(net) + taxOn(net)", new: " + taxOn(net)" }),
      call("write", { path: "CHANGELOG.md", content: "# Changes\n\n- The total no longer adds the tax twice.\n" }),
      call("start", { command: "echo '3 tests passed'" }),
      report("done", "`total()` added the tax **twice**.\n\n- Changed one line of `src/cart.ts`\n- All 3 tests pass"),
    ],
  },
  "Show prices in euros": {
    rests: "waiting_user",
    turns: [report("question", "Should the prices include tax?", "- [x] Find the prices\n- [ ] Convert them")],
  },
  "Install the image library": {
    rests: "waiting_user",
    turns: [call("start", { command: "echo installing libvips", profile: "full" })],
  },
  "Watch the tests while I refactor": {
    rests: "working",
    turns: [
      call("start", {
        command: "printf '\\033[32mPASS\\033[0m src/cart.test.ts\\nWatching for changes.\\n'; sleep 3600",
        pty: true,
        expect: 3600,
      }),
    ],
  },
};

export function script({ role, tools, news, transcript, turn }) {
  if (tools.includes("confirm")) return call("confirm", {});
  if (role === "worker")
    return (
      Object.entries(TASKS).find(([title]) => transcript.includes(`${title}, in the shop`))[1].turns[turn] ?? {
        text: "",
      }
    );
  const [, title] = /\[Message from the owner.*\]\n(.*)\./.exec(news) ?? [];
  if (!title) return { text: "" };
  const calls = [
    {
      name: "delegate",
      args: { title, brief: `${title}, in the shop. Say what you found.`, folder: "shop", machine: "laptop" },
    },
    { name: "reply", args: { text: "On it. I'll work in a clone on your laptop." } },
  ];
  return { calls };
}
script.watchdog = ({ news }) =>
  news.includes("Question")
    ? call("propose", { name: "worker.prompt", new: "Ask before you change a price.", why: "You asked for it." })
    : { text: "The Worker had **no rule** about prices. You first asked in [router#1].\n\n- I have proposed one." };

export async function seed(world) {
  const laptop = await world.addMachine("laptop");
  await world.addMachine("build-server", { run: false });
  const shop = join(laptop.workspace, "shop");
  for (const [name, text] of Object.entries(SHOP)) {
    mkdirSync(dirname(join(shop, name)), { recursive: true });
    writeFileSync(join(shop, name), text);
  }
  const commit = "git init -q; git add .; git -c user.name=O -c user.email=o@example.invalid commit -qm first";
  execFileSync("sh", ["-ec", commit], { cwd: shop, env: laptop.env });
  for (const [title, { rests }] of Object.entries(TASKS)) {
    await world.say(`${title}.`);
    await until(async () => (await world.tasks()).some((task) => task.title === title && task.state === rests));
  }

  for (const text of ["The shop uses pnpm, never npm.", "Keep commits small, and explain why in the body."])
    await world.post("/v1/notes", { text });
  for (const signature of ["sha256=00", "sha256=01", ""])
    await world.request("POST", "/v1/hooks/alerts", {}, { "x-hub-signature-256": signature });

  const tasks = await world.tasks();
  const { today } = await world.get("/v1/usage");
  const usage = Array.from({ length: 30 }, (_, ago) => {
    const day = addDays(today.day, -ago);
    const effort = ago % 7 > 4 ? 0.1 : 1 + ((ago * 5) % 7) / 3;
    const task = (offset) => tasks[(ago + offset) % tasks.length].id;
    return [
      { day, session: task(0), model: "claude-opus-5-5", usd: effort * 0.21 },
      { day, session: task(3), model: "deepseek-v4-pro", usd: effort * 0.06 },
      { day, session: "router", model: "claude-haiku-4-5", usd: effort * 0.04 },
      { day, session: "watchdog", model: "qwen3", tokens: 20_000 },
    ];
  });
  addUsage(world, usage.flat());
  return tasks;
}
