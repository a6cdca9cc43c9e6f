/** Real processes under random faults. The seed fixes the draws, though not the timing that they meet. */

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../support/postgres.ts";
import { balance } from "../support/replicas.ts";
import { seeded } from "../support/seeded.ts";
import { HOST_CERTIFICATE, HOST_KEY } from "../support/test-host.ts";
import { makeWorld } from "../support/world.ts";
import { check } from "./checker.ts";
import { faultsOf } from "./faults.ts";
import { leftoversIn } from "./leftovers.ts";
import { dropSmallDisk, furnish, ON_SMALL_DISK } from "./machine.ts";
import { crashes, person, scriptOf } from "./work.ts";

const SECRET = "chaos_7Qm2xVb9Lk4Rz8Tn1Wc6Yd3Hf5Js0PaE";
const SETTLING_MS = 240_000;
const SETTINGS = {
  FARHAND_TASKS_AT_ONCE: "12",
  FARHAND_ROUTER_CONTEXT: "16000",
  FARHAND_BUDGET_DAY_TOKENS: "1000000000",
};

export async function runChaos({
  engine,
  seed,
  faults: wanted,
  machines: machineCount = 3,
  people: peopleCount = 12,
  gapMs = 400,
  journal = true,
  smallDisks = false,
  say = (_line) => {},
}) {
  const [random, routing] = [seeded(seed), seeded(`${seed} routing`)];
  const pick = (list, draw = random) => list[Math.floor(draw() * list.length)];
  const postgres = engine === "postgres" ? await startPostgres() : undefined;
  let secretUses = 0;
  const host = createServer({ key: HOST_KEY, cert: HOST_CERTIFICATE }, ({ headers }, response) => {
    if (headers.authorization === `Bearer ${SECRET}`) secretUses++;
    response.end(JSON.stringify(headers));
  });
  await once(host.listen(0, "127.0.0.1"), "listening");
  const [secretPort, model] = [host.address().port, { faults: [] }];
  const script = scriptOf({ secretPort, model });
  const world = await makeWorld({
    script,
    env: {
      ...SETTINGS,
      FARHAND_HEARTBEAT_SECONDS: journal ? "1" : "60",
      FARHAND_DATABASE_URL: (await postgres?.createDatabase()) ?? "",
    },
  });
  const [onSmallDisks, roots, wrong] = [[], [], []];
  try {
    const { all: replicas, add } = balance(world, (list) => pick(list, routing));
    await Promise.all(Array.from({ length: postgres ? 3 : 1 }, () => add({ ownHome: Boolean(postgres) }).start()));
    const hostCa = join(world.server.root, "host.pem");
    writeFileSync(hostCa, HOST_CERTIFICATE);
    const machines = await Promise.all(
      Array.from({ length: machineCount }, async (_, index) => {
        const machine = await world.addMachine(`m${index}`, {
          env: { NODE_EXTRA_CA_CERTS: hostCa },
          ...(smallDisks && ON_SMALL_DISK),
        });
        roots.push(machine.root);
        if (smallDisks) onSmallDisks.push(machine);
        await furnish(machine, { secret: SECRET, secretPort });
        return machine;
      }),
    );

    const [acknowledged, resumed, made, busy] = [[], [], {}, new Map()];
    let [asked, deadline] = [0, Number.POSITIVE_INFINITY];
    const next = () =>
      deadline < Number.POSITIVE_INFINITY
        ? undefined
        : { inShop: asked % 3 === 1, thread: `t${asked++}`, machine: pick(machines, routing).name };
    const isOver = () => Date.now() > deadline;
    const people = Array.from({ length: peopleCount }, () => person(world, { next, acknowledged, resumed, isOver }));

    const kinds = faultsOf({ world, replicas, machines, postgres, model, random, wrong, isOver, smallDisks });
    const deck = Object.entries(journal ? kinds.faults : kinds.withoutJournal).flatMap(([name, [weight, ...fault]]) =>
      Array(weight).fill([name, ...fault]),
    );
    // A target that is never left in peace gets no work done, and so shows nothing.
    const restMs = (target) => (target === postgres ? 20_000 : replicas.includes(target) ? 7000 : 1500);
    for (let count = 0; count < wanted; ) {
      const [name, targets, cause] = pick(deck);
      const target = pick(targets);
      await sleep(busy.has(target) ? 20 : random() * 2 * gapMs);
      if (busy.has(target)) continue;
      const mended = cause(target);
      busy.set(target, mended);
      void mended.then(() => sleep(restMs(target), undefined, { ref: false })).then(() => busy.delete(target));
      made[name] = (made[name] ?? 0) + 1;
      if (++count % 100 === 0) say(`${count} faults, ${acknowledged.length} tasks`);
    }
    deadline = Date.now() + SETTLING_MS;
    await Promise.all(busy.values());
    await Promise.all(people);

    const logs = replicas.flatMap(({ logs }) => logs.map(({ stderr }) => stderr));
    const result = await check({ world, machines, acknowledged, secret: SECRET, logs });
    wrong.push(...result.wrong);
    const daemons = machines.flatMap(({ started }) => started.filter(({ args }) => args[0] === "run"));
    for (const { endedByItself, stderr } of [...replicas.flatMap(({ logs }) => logs), ...daemons])
      if (endedByItself) wrong.push(`A program ended by itself: ${stderr.slice(-1500)}`);
    if (!result.tasks.done || secretUses === 0) wrong.push("Too little work was done to show anything");
    // On SQLite a full disk is one.
    if (postgres) wrong.push(...crashes.splice(0).map((answer) => `A request got a 500: ${answer}`));
    return {
      ...result,
      wrong,
      faults: made,
      resumed: resumed.length,
      secretUses,
      logs: [...logs, ...daemons.map(({ stderr }) => stderr)],
    };
  } finally {
    for (const machine of onSmallDisks) dropSmallDisk(machine);
    await world.close();
    // The result has this same list.
    wrong.push(...(await leftoversIn(roots)));
    await postgres?.stop();
    host.close();
    host.closeAllConnections();
  }
}
