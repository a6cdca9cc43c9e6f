/** Random programs, each run twice against the same machine: once in peace, and once with a crash at every point. */
import { expect, test } from "vitest";
import { beginProgram } from "../../support/program-rig.ts";
import { seeded } from "../../support/seeded.ts";

const SEEDS = process.env.THOROUGH ? [1, 2, 3, 4, 5, 6, 7, 8] : [1];

/** Each command's name holds all that the program has seen, so any difference in a replay shows as another command. */
const PARTS = [
  'see(await run("alone"));',
  'see(await Promise.race([run("first"), run("second"), sleep(1500)]));',
  'await Promise.all(["x", "y"].map(async (name) => see(await run(name).catch(() => "refused"))));',
  "await sleep(Math.random() * 3000); see(new Date().toString() + Math.random());",
  'see((await Promise.allSettled([tools.recall({ event: 1 }), run("beside")])).length);',
];

function programOf(random) {
  const parts = PARTS.map((part) => [random(), part]).sort(([a], [b]) => a - b);
  return `
    let [seen, count] = [0, 0];
    const trace: unknown[] = [];
    const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms, "slept"));
    function see(value: unknown) {
      trace.push(value);
      for (const letter of String(value) + Date.now() + Math.random()) seen = (seen * 31 + letter.charCodeAt(0)) % 1000003;
    }
    const run = async (name: string) => (await tools.start({ command: [name, ++count, seen].join(" ") })).output;
    ${parts.map(([, part]) => `try { ${part} } catch { see("thrown"); }`).join("\n")}
    return [seen, trace];`;
}

class Crash extends Error {}

/** A brain that dies in its next transaction, after this many statements. Past the last, it dies just after the commit. */
function dying(store, statements) {
  let left = statements;
  const plugin = {
    transformQuery({ node }) {
      if (left-- <= 0) throw new Crash("before the commit");
      return node;
    },
    transformResult: async ({ result }) => result,
  };
  return {
    ...store,
    async transactOn(machineId, work) {
      await store.transactOn(machineId, async (tx) => {
        await work({ ...tx, db: tx.db.withPlugin(plugin) });
        if (left <= 0) throw new Crash("before the commit");
      });
      throw new Crash("after the commit");
    },
  };
}

async function runOnce(seed, crashes) {
  const random = seeded(seed);
  const rig = await beginProgram(programOf(random));
  const { db } = rig.store;
  const { body } = await db.selectFrom("programInputs").select("body").where("position", "=", 0).executeTakeFirst();
  const source = JSON.stringify({ ...JSON.parse(body), seed });
  await db.updateTable("programInputs").set({ body: source }).where("position", "=", 0).execute();

  let points = 0;
  async function crashThrough(program) {
    // A replay before each statement takes long, so a quick run replays once for each transaction.
    let replayed;
    const once = { advance: (...args) => (replayed ??= rig.threads.advance(...args)) };
    for (let statements = 0; ; statements++) {
      // This leaves a thread ahead of the rows, as a commit that fails does.
      const threads = process.env.THOROUGH && statements === 0 ? rig.threads : once;
      const crash = await rig.move(program.id, dying(rig.store, statements), threads).catch((error) => error);
      expect(crash).toBeInstanceOf(Crash);
      points++;
      if (crash.message === "after the commit") return rig.forget();
    }
  }

  while (!(await rig.result())) {
    const [program] = await rig.due();
    if (program) {
      await (crashes ? crashThrough(program) : rig.move(program.id));
      continue;
    }
    rig.clock.now += Math.ceil(random() * 1200);
    const open = await rig.openJobs();
    const job = open[Math.floor(random() * open.length)];
    if (job) await rig.endJob(job.summary, job.summary, random() < 0.2 ? { state: "lost" } : undefined);
  }
  const commands = await db.selectFrom("jobs").select("summary").orderBy("createdAt").execute();
  const events = (await rig.log(rig.id))
    .filter(({ program }) => program)
    .map(({ kind, number }) => `${kind} ${number}`);
  const { text, isError } = await rig.result();
  return { points, ran: { commands: commands.map(({ summary }) => summary), events, text, isError } };
}

test.each(SEEDS)("a program that crashes at every point does exactly what it does in peace, seed %i", async (seed) => {
  const [peaceful, crashed] = [await runOnce(seed, false), await runOnce(seed, true)];
  expect(crashed.ran).toEqual(peaceful.ran);
  expect([peaceful.ran.isError, new Set(crashed.ran.commands).size, crashed.ran.commands.length]).toEqual([
    false,
    6,
    6,
  ]);
  expect(crashed.points).toBeGreaterThan(80);
});
