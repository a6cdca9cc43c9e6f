/** The work that the faults fall on: people who each ask for a task, wait for its result, and ask for the next. */
import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN } from "../support/world.ts";

const COMMANDS = 3;

const calls = (list) => (list.length > 0 ? { calls: list.map(([name, args]) => ({ name, args })) } : { text: "" });

/** It never asks for the same thing twice, so whatever happens twice is Farhand's doing. */
export function scriptOf({ secretPort, model }) {
  return async ({ role, tools, news, transcript }) => {
    const fault = model.faults.shift();
    if (fault) return fault;
    if (tools.length === 0) return { text: "Notes." };
    if (role === "router") {
      const asked = [...news.matchAll(/^\[Message from the owner in thread (\w+)\]\non (\w+)(?: in (shop))?$/gm)];
      const ended = [...news.matchAll(/^\[Task \S+ "\w+" of thread (\w+) (is done|failed)\]$/gm)];
      return calls([
        ...asked.flatMap(([, thread, machine, folder]) => [
          ["delegate", { title: thread, brief: folder ? "Append and commit." : "Append.", machine, thread, folder }],
          ["reply", { text: "On it.", thread }],
        ]),
        ...ended.map(([, thread, how]) => ["reply", { text: `${thread} ${how}.`, thread }]),
      ]);
    }
    const [, name] = /\[Task: (\w+)\]/.exec(transcript);
    const started = transcript.match(/job_\w+ submitted/g)?.length ?? 0;
    const ended = transcript.match(/\[Job job_\w+ `.*` (exited|was|failed|expired)/g)?.length ?? 0;
    if (ended < started) return calls([]);
    if (started === COMMANDS) return calls([["report", { status: "done", text: "Appended." }]]);
    await model.beforeCommand?.();
    const inShop = transcript.includes("Append and commit.");
    const commit =
      inShop && started === COMMANDS - 1
        ? ` && echo ${name} > ${name} && git add ${name} && git commit -qm ${name}`
        : "";
    const command = `echo ${name}.${started} >> ${inShop ? "$LEDGER" : "ledger"}; sleep 0.3${commit}`;
    const call = `curl -sS -m 10 -H "Authorization: Bearer $TOKEN" https://localhost:${secretPort}/; env`;
    return calls([["start", started === 1 ? { command: `${command}; ${call}`, secrets: ["TOKEN"] } : { command }]]);
  };
}

/** The answers with status 500. */
export const crashes = [];

/** Asks again until it is answered, as a client should: under one key, so that it takes effect once. */
export async function insist(world, isOver, method, path, body = undefined, key = undefined) {
  const headers = { authorization: `Bearer ${TOKEN}`, connection: "close", ...(key && { "idempotency-key": key }) };
  while (!isOver()) {
    const response = await fetch(world.url + path, {
      method,
      headers,
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(3000),
    }).catch(() => undefined);
    const answer = await response?.json().catch(() => undefined);
    if (response?.status === 500) crashes.push(JSON.stringify(answer));
    if (answer && response.status < 500) return answer;
    await sleep(200);
  }
}

/** `acknowledged` gains each thread once its message has had its 202. */
export async function person(world, { next, acknowledged, resumed, isOver }) {
  for (let order = next(); order && !isOver(); order = next()) {
    const { thread, machine, inShop } = order;
    const receipt = await insist(
      world,
      isOver,
      "POST",
      "/v1/messages",
      { text: `on ${machine}${inShop ? " in shop" : ""}`, thread },
      thread,
    );
    if (receipt) acknowledged.push(order);
    while (receipt && !isOver()) {
      await sleep(700);
      const { state, tasks: [task] = [] } = (await insist(world, isOver, "GET", `/v1/messages/${receipt.id}`)) ?? {};
      if (state === "settled" && inShop) await accept(world, isOver, task);
      if (state === "settled") break;
      // Farhand pauses a task whose own calls keep failing, and asks its owner.
      if (state !== "stalled" || !task) continue;
      resumed.push(task);
      await insist(world, isOver, "POST", `/v1/tasks/${task}/steer`, { text: "Go on." }, `${task} ${resumed.length}`);
    }
  }
}

/** Accepts again after each failure, as the failure's message says to. */
async function accept(world, isOver, task) {
  for (let attempt = 0; !isOver(); attempt++) {
    const { changes, place } = (await insist(world, isOver, "GET", `/v1/tasks/${task}`)) ?? {};
    // The changes are listed only once the machine is online.
    if (changes ? changes.review !== "pending" : !place) return;
    if (changes && !changes.job)
      await insist(world, isOver, "POST", `/v1/tasks/${task}/accept`, {}, `${task} accept ${attempt}`);
    await sleep(700);
  }
}
