/** The work that the faults fall on: people who each ask for a task, wait for its result, and ask for the next. */
import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN } from "../support/world.ts";

const COMMANDS = 3;

const calls = (list) => (list.length > 0 ? { calls: list.map(([name, args]) => ({ name, args })) } : { text: "" });

/** Every fourth task makes its commands from a program. */
const presetOf = (thread) => (thread.slice(1) % 4 === 2 ? "code" : "standard");

/** Its last command is chosen by a race, the time and chance. A replay that differs would run a second one. */
const programOf = ([first, second, last]) => `
  const run = (args: object) => tools.start(args).then(() => "ended", () => "lost");
  const both = [run(${JSON.stringify(first)}), run(${JSON.stringify(second)})];
  const winner = await Promise.race([...both, new Promise((resolve) => setTimeout(resolve, 600 * Math.random()))]);
  await Promise.all(both);
  const last = ${JSON.stringify(last)};
  await run({ ...last, command: last.command.replace("sleep", \`: \${winner} \${Date.now()} \${Math.random()}; sleep\`) });
  return ["Program", "ended."].join(" ");`;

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
          [
            "delegate",
            {
              title: thread,
              brief: folder ? "Append and commit." : "Append.",
              machine,
              thread,
              folder,
              preset: presetOf(thread),
            },
          ],
          ["reply", { text: "On it.", thread }],
        ]),
        ...ended.map(([, thread, how]) => ["reply", { text: `${thread} ${how}.`, thread }]),
      ]);
    }
    const [, name] = /\[Task: (\w+)\]/.exec(transcript);
    const commands = commandsOf(name, transcript.includes("Append and commit."), secretPort);
    if (tools.includes("run")) {
      if (transcript.includes("Program ended."))
        return calls([["report", { status: "done", text: "Appended by a program." }]]);
      const [failure] = /The program failed.*/.exec(transcript) ?? [];
      if (failure) return calls([["report", { status: "failed", text: failure }]]);
      if (/program_\w+ is still running/.test(transcript)) return calls([]);
      await model.beforeCommand?.();
      return calls([["run", { code: programOf(commands) }]]);
    }
    const started = transcript.match(/job_\w+ submitted/g)?.length ?? 0;
    const ended = transcript.match(/\[Job job_\w+ `.*` (exited|was|failed|expired)/g)?.length ?? 0;
    if (ended < started) return calls([]);
    if (started === COMMANDS) return calls([["report", { status: "done", text: "Appended." }]]);
    await model.beforeCommand?.();
    return calls([["start", commands[started]]]);
  };
}

function commandsOf(name, inShop, secretPort) {
  return Array.from({ length: COMMANDS }, (_, index) => {
    const commit =
      inShop && index === COMMANDS - 1 ? ` && echo ${name} > ${name} && git add ${name} && git commit -qm ${name}` : "";
    const command = `echo ${name}.${index} >> ${inShop ? "$LEDGER" : "ledger"}; sleep 0.3${commit}`;
    const call = `curl -sS -m 10 -H "Authorization: Bearer $TOKEN" https://localhost:${secretPort}/; env`;
    return index === 1 ? { command: `${command}; ${call}`, secrets: ["TOKEN"] } : { command };
  });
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
