import { Agent, request } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { TOKEN } from "../support/world.ts";
import { startSsh } from "./ssh.ts";

const WARM_UP_TURNS = 3;
const TURNS = 15;
const ATTEMPTS_PER_TURN = 20;
/** Long enough for the next sandbox to be built, and for the processor's caches to go cold. */
const PAUSE_MS = 30;

const agent = new Agent({ keepAlive: true });

async function runTrue(world, machine) {
  const options = { method: "POST", agent, headers: { authorization: `Bearer ${TOKEN}` } };
  const response = await new Promise((resolve, reject) => {
    const sending = request(`http://127.0.0.1:${world.ports.http}/v1/jobs?wait=10`, options, resolve);
    sending.on("error", reject).end(JSON.stringify({ machine, command: "true" }));
  });
  const job = await json(response);
  if (job.exitCode !== 0) throw new Error(`The job didn't run: ${JSON.stringify(job)}`);
}

/** Takes turns, so that whatever else the computer is doing falls on all alike. */
async function compare(contenders, pauseMs) {
  const times = Object.keys(contenders).map(() => []);
  for (let turn = -WARM_UP_TURNS; turn < TURNS; turn++) {
    for (const [index, attempt] of Object.values(contenders).entries()) {
      for (let count = 0; count < ATTEMPTS_PER_TURN; count++) {
        const start = performance.now();
        await attempt();
        if (turn >= 0) times[index].push(performance.now() - start);
        if (pauseMs) await sleep(pauseMs);
      }
      await sleep(PAUSE_MS);
    }
  }
  const at = (index, share) => times[index].sort((a, b) => a - b)[Math.floor(times[index].length * share)];
  console.log(pauseMs ? `With ${pauseMs} ms between attempts:` : "Back to back:");
  for (const [index, name] of Object.keys(contenders).entries()) {
    const [low, median, high] = [0.1, 0.5, 0.9].map((share) => at(index, share).toFixed(1));
    const ratio = (at(index, 0.5) / at(0, 0.5)).toFixed(2);
    console.log(`  ${name}: ${median} ms median (p10 ${low}, p90 ${high}), ${ratio}x`);
  }
}

export async function shortCommand(world) {
  const laptop = await world.addMachine("laptop", { run: false });
  const open = await world.addMachine("unconfined", { run: false, pairArgs: ["--allow-unconfined"] });
  setPolicy(open, { profile: "full" });
  // Straight to the brain, with no relay in between.
  for (const machine of [laptop, open]) {
    machine.start("farhand-daemon", ["run"]);
    await until(() => world.isOnline(machine.name));
  }
  const ssh = await startSsh(world.server.root);
  const contenders = {
    "`true` by ssh with ControlMaster": () => ssh.run("true"),
    "`true` as a job with no sandbox": () => runTrue(world, "unconfined"),
    "`true` as a job in the sandbox, egress ready": () => runTrue(world, "laptop"),
  };
  try {
    await compare(contenders, 0);
    await compare(contenders, PAUSE_MS);
  } finally {
    ssh.close();
    agent.destroy();
  }
}
