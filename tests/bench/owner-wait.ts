/**
 * How long the owner's messages wait while outsiders write in ten repositories. Each build runs an idle brain and a busy
 * one, all at the same time and in real time. BENCH_SECONDS shortens the run.
 */
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../support/postgres.ts";
import { gate, heardBy } from "../support/scripts.ts";
import { seeded } from "../support/seeded.ts";
import { commentBy, GITHUB_ENV, githubToml, sendHook } from "../support/services/github.ts";
import { calls } from "../support/test-world.ts";
import { builds } from "./builds.ts";
import { inWorld, together } from "./direct.ts";
import { at } from "./figures.ts";
import { UNCAPPED } from "./thinking.ts";

const SECONDS = Number(process.env.BENCH_SECONDS ?? 150);
const MODEL_MS = 3000;
const PATIENCE_MS = 30_000;
const PER_MINUTE = 400;
const REPOSITORIES = Array.from({ length: 10 }, (_, index) => `acme/project${index}`);
/** The first messages load code, and the outsiders' stream has yet to build up. */
const WARM_UP_MESSAGES = 2;

async function measure({ build, rate, options, allReady }) {
  const [sentAt, waits, answers] = [new Map(), { owner: [], outsiders: [] }, []];
  let replied = gate();
  async function script(request) {
    const heard = request.tools.length > 0 ? heardBy(request) : [];
    for (const { thread, text } of heard)
      waits[thread === "main" ? "owner" : "outsiders"].push(
        performance.now() - sentAt.get(/Question \S+/.exec(text)[0]),
      );
    await sleep(MODEL_MS);
    const threads = [...new Set(heard.map(({ thread }) => thread))];
    if (threads.includes("main")) replied.open();
    if (request.tools.length === 0) return { text: "People asked how things were going." };
    if (threads.every((thread) => thread === "main")) return { text: threads.length > 0 ? "Well." : "" };
    // A turn has room for 32 calls, and the released Router's batches can be larger.
    threads.sort((a, b) => Number(b === "main") - Number(a === "main"));
    return calls(...threads.map((thread) => ["reply", { thread, text: "Well." }]));
  }
  function question(id) {
    sentAt.set(`Question ${id}`, performance.now());
    return `Question ${id} is how the release is going.`;
  }

  await inWorld({ ...options, build, script }, async (world) => {
    await allReady();
    const [random, pause] = [seeded(1), seeded(2)];
    const end = performance.now() + SECONDS * 1000;
    async function outsider(_, index) {
      await sleep(random() * SECONDS * 1000);
      const comment = commentBy("alice", `@my-agent ${question(index)}`, { number: index + 1 });
      const repository = { full_name: REPOSITORIES[index % REPOSITORIES.length] };
      const status = await sendHook(world, "issue_comment", { ...comment, repository });
      if (status !== 202) throw new Error(`The hook answered ${status}.`);
      world.model.requests.length = 0;
    }
    /** Like a person in a chat, the owner writes again soon after each answer. */
    async function owner() {
      const isAnswered = async () => (await world.replies()).filter((text) => text === "Well.").length > answers.length;
      while (performance.now() < end) {
        await sleep(100 + pause() * 900);
        replied = gate();
        const began = performance.now();
        await world.say(question(`own${answers.length}`));
        await Promise.race([replied.opened, sleep(PATIENCE_MS, undefined, { ref: false })]);
        do {
          if (performance.now() - began > PATIENCE_MS) throw new Error(`${build.name} didn't answer the owner.`);
          await sleep(5);
        } while (!(await isAnswered()));
        answers.push(performance.now() - began);
      }
    }
    await together([owner(), ...Array.from({ length: Math.round((rate * SECONDS) / 60) }, outsider)]);
  });
  return {
    wait: waits.owner.slice(WARM_UP_MESSAGES),
    answer: answers.slice(WARM_UP_MESSAGES),
    outsiders: waits.outsiders,
  };
}

export async function ownerWait(engine) {
  const github = createServer((request, response) =>
    response.setHeader("content-type", "application/json").end(request.method === "POST" ? '{"id": 1}' : "[]"),
  );
  await once(github.listen(0, "127.0.0.1"), "listening");
  const toml = githubToml(`http://127.0.0.1:${github.address().port}`).replace(
    '["acme/shop"]',
    JSON.stringify(REPOSITORIES),
  );
  const postgres = engine === "PostgreSQL" ? await startPostgres({ syncs: true }) : undefined;
  const cases = builds().flatMap((build) => [0, PER_MINUTE].map((rate) => ({ build, rate })));
  const start = gate();
  let starting = cases.length;
  function allReady() {
    if (--starting === 0) start.open();
    return start.opened;
  }
  try {
    const results = await together(
      cases.map(async (one) => {
        const env = { ...UNCAPPED, ...GITHUB_ENV, FARHAND_DATABASE_URL: (await postgres?.createDatabase()) ?? "" };
        // A brain that fails to start must not keep the others waiting.
        return measure({ ...one, options: { toml, env }, allReady }).finally(start.open);
      }),
    );
    const both = (values) => `${at(values, 0.5).toFixed(0)} ms median, ${at(values, 0.95).toFixed(0)} ms at p95`;
    for (const [index, { wait, answer, outsiders }] of results.entries()) {
      const { build, rate } = cases[index];
      console.log(
        `${build.name} on ${engine}, ${rate ? `${rate} a minute` : "idle"}, ${answer.length} of the owner's messages`,
      );
      console.log(`  until the model has it: ${both(wait)}`);
      const ratio = rate ? `, ${(at(answer, 0.95) / at(results[index - 1].answer, 0.95)).toFixed(2)}x idle` : "";
      console.log(`  until the answer is posted: ${both(answer)}${ratio}`);
      if (rate) console.log(`  ${outsiders.length} outsiders' messages, until the model has them: ${both(outsiders)}`);
    }
  } finally {
    github.close();
    await postgres?.stop();
  }
}
