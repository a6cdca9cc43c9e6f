/** Twenty minutes of messages in two, at three rates. A decision is a Router's request that holds a new message. */
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { heardBy } from "../support/scripts.ts";
import { seeded } from "../support/seeded.ts";
import { calls } from "../support/test-world.ts";
import { ask, inWorld, together } from "./direct.ts";
import { at, sum } from "./figures.ts";
import { thinkingMs, UNCAPPED } from "./thinking.ts";

const SCALE = 10;
const MINUTES = 20;
const THREADS = 10;

async function measure(rate) {
  const [count, sentAt, batches, waits] = [rate * MINUTES, [], [], []];
  let [requests, busyMs] = [0, 0];
  async function script(request) {
    const ms = thinkingMs(request);
    [requests, busyMs] = [requests + 1, busyMs + ms];
    const heard = request.tools.length > 0 ? heardBy(request) : [];
    if (heard.length > 0) batches.push(heard.length);
    for (const { text } of heard) waits.push(((performance.now() - sentAt[Number.parseInt(text, 10)]) * SCALE) / 1000);
    await sleep(ms / SCALE);
    if (heard.length === 0) return { text: request.tools.length > 0 ? "" : "People asked how things were going." };
    return calls(
      ...[...new Set(heard.map(({ thread }) => thread))].map((thread) => ["reply", { thread, text: "Well." }]),
    );
  }
  await inWorld({ script, env: UNCAPPED }, async (world) => {
    const random = seeded(rate);
    async function send(_, index) {
      await sleep((random() * MINUTES * 60_000) / SCALE);
      sentAt[index] = performance.now();
      const message = { text: `${index}. How is the release going?`, thread: `t${index % THREADS}` };
      (await ask(world, "/v1/messages", message)).resume();
      world.model.requests.length = 0;
    }
    await Promise.all(Array.from({ length: count }, send));
    await until(() => waits.length >= count);
  });
  const each = (total) => (total / batches.length).toFixed(1);
  const most = [batches.slice(0, batches.length / 2), batches.slice(batches.length / 2)].map((half) =>
    Math.max(...half),
  );
  return (
    `${rate} a minute: batches of ${each(sum(batches))}, ${each(requests)} requests and ${each(busyMs / 1000)} s a decision; ` +
    `waits of ${at(waits, 0.5).toFixed(1)} s, and ${at(waits, 0.95).toFixed(1)} s at p95; ` +
    `the largest backlog is ${most[0]} in the first half and ${most[1]} in the second`
  );
}

export async function routerLoad() {
  console.log((await together([1, 40, 400].map(measure))).join("\n"));
}
