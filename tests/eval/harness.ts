/** Runs one case on a real brain and daemon of its own. `models` is a script, or the variables that name a live model. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { until } from "../support/programs.ts";
import { makeWorld } from "../support/world.ts";

const CASE_TIMEOUT_MS = 10 * 60_000;
const CAPS = { FARHAND_BUDGET_DAY_USD: "1", FARHAND_BUDGET_DAY_TOKENS: "400000", FARHAND_TASKS_MAX_STEPS: "30" };

/** `trial` gives why the case failed, or nothing. Trouble with the provider is thrown, because it is no score of the model's. */
async function inWorld({ script, env, prices }, trial) {
  const world = await makeWorld({ script, env: { ...CAPS, ...env } });
  try {
    if (prices) {
      mkdirSync(world.server.home, { recursive: true });
      writeFileSync(join(world.server.home, "prices.toml"), prices);
    }
    await world.startBrain();
    const fault = await trial(world);
    const [usage, calls] = [await world.get("/v1/usage?by=role"), await world.get("/v1/calls")];
    const last = calls.items[0];
    if (/^failed: (setup|outage|busy)/.test(last?.outcome ?? ""))
      throw new Error(`The model couldn't be used.\n${(await world.replies()).at(-1)}`);
    const sum = (key) => usage.items.reduce((total, item) => total + item[key], 0);
    const costUsd = sum("unpricedTokens") > 0 ? null : sum("knownCostUsd");
    return {
      passed: !fault,
      fault,
      calls: sum("calls"),
      tokens: sum("input") + sum("output"),
      costUsd,
      models: [...new Set(calls.items.map(({ model }) => model))],
      transcript: await transcriptOf(world),
    };
  } finally {
    await world.close();
  }
}

/** What the models wrote, what went wrong, and what the owner was shown. */
async function transcriptOf(world) {
  const lines = [];
  for (const id of ["router", ...(await world.tasks()).map(({ id }) => id)]) {
    const { items } = await world.get(`/v1/sessions/${id}/events`);
    for (const { kind, text, blocks, flaw } of items) {
      const written = blocks?.map((block) => block.text ?? `[call ${block.name}] ${block.arguments}`).join("\n");
      if (kind !== "setup") lines.push([`${id} ${kind}`, written ?? text ?? flaw ?? ""]);
    }
  }
  for (const text of await world.replies()) lines.push(["posted", text]);
  return lines.map(([label, text]) => `${label}: ${JSON.stringify(text)}`);
}

async function say(world, text) {
  const receipt = await world.say(text);
  if (receipt.refusal) throw new Error(receipt.refusal);
  return receipt.id;
}

const orTimeout = (condition) =>
  until(condition, CASE_TIMEOUT_MS).then(
    () => undefined,
    () => "It didn't end in time.",
  );

export function runTask({ name, request, files, setUp = "true", check = "true", answer = /^/ }, models) {
  return inWorld(models, async (world) => {
    const laptop = await world.addMachine("laptop");
    if ((await world.get("/v1/machines")).items[0].sandbox === "none") {
      throw new Error("The tasks run a model's commands, and no sandbox works here. See `farhand-daemon doctor`.");
    }
    const folder = join(laptop.workspace, name);
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
    writeFileSync(join(laptop.userHome, ".gitconfig"), "[user]\nname = Owner\nemail = owner@example.com\n");
    const prepared = await laptop.run(setUp, { cwd: folder });
    if (prepared.exitCode !== 0) throw new Error(`The set-up of ${name} failed: ${prepared.output}`);

    const id = await say(world, `In the folder ${name} on my laptop, ${request}.`);
    const late = await orTimeout(
      async () =>
        (await world.get(`/v1/messages/${id}`)).state !== "working" ||
        (await world.tasks()).some(({ state }) => state === "waiting_user"),
    );
    if (late) return late;
    const unfinished = (await world.tasks()).find(({ state }) => state !== "done");
    if (unfinished) return `Its task is ${unfinished.state}: ${unfinished.note}`;
    for (const task of (await world.get("/v1/tasks?review=true")).items)
      await world.post(`/v1/tasks/${task.id}/accept?wait=60`);
    const checked = await laptop.run(check, { cwd: folder, timeout: 30 });
    if (checked.exitCode !== 0) return "Its folder doesn't pass the check.";
    return answer.test((await world.replies()).join("\n")) ? undefined : `No reply matches ${answer}.`;
  });
}

export function runRouting({ messages, judge }, models) {
  return inWorld(models, async (world) => {
    for (const name of ["laptop", "desktop"]) await world.addMachine(name, { run: false });
    for (const text of messages) {
      await say(world, text);
      const late = await orTimeout(async () => (await world.get("/v1/sessions/router")).idle);
      if (late) return late;
    }
    // The last post may still be on its way from the outbox to the thread.
    await until(async () => (await world.get("/v1/threads/main/messages")).items.at(-1).from === "agent", 2000).catch(
      () => {},
    );
    const tasks = await world.tasks();
    const logs = await Promise.all(tasks.map(({ id }) => world.get(`/v1/sessions/${id}/events`)));
    const texts = (items) => items.map(({ text }) => text).join("\n");
    const rows = {
      tasks,
      replies: (await world.replies()).join("\n"),
      instructions: texts(logs.flatMap(({ items }) => items)),
      notes: texts((await world.get("/v1/notes")).items),
    };
    return judge(rows) ? undefined : `It made ${tasks.length} tasks, and said: ${rows.replies.slice(0, 200)}`;
  });
}
