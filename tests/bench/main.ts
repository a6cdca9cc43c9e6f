/** Measures the built product beside its baselines, in one run. Linux only. */
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { cpus } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { makeWorld, TOKEN } from "../support/world.ts";
import { startSsh } from "./ssh.ts";

const WARM_UP_TURNS = 3;
const TURNS = 15;
const ATTEMPTS_PER_TURN = 20;
/** Long enough for the next sandbox to be built, and for the processor's caches to go cold. */
const PAUSE_MS = 30;
const IDLE_MS = 15_000;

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

function residentSize(pid) {
  const [, kibibytes] = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"));
  return `${(kibibytes / 1024).toFixed(1)} MiB`;
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
const world = await makeWorld();
const bare = spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]);
let ssh;
try {
  await world.startBrain();
  const laptop = await world.addMachine("laptop", { run: false });
  // Straight to the brain, with no relay in between.
  const daemon = laptop.start("farhand-daemon", ["run"]);
  const open = await world.addMachine("unconfined", { run: false, pairArgs: ["--allow-unconfined"] });
  const policy = join(open.home, "policy.toml");
  writeFileSync(policy, readFileSync(policy, "utf8").replace(/^profile = .*/m, 'profile = "full"'));
  open.start("farhand-daemon", ["run"]);
  await sleep(IDLE_MS);
  console.log(`Idle daemon: ${residentSize(daemon.pid)} resident; bare Node: ${residentSize(bare.pid)}`);

  ssh = await startSsh(world.server.root);
  const contenders = {
    "`true` by ssh with ControlMaster": () => ssh.run("true"),
    "`true` as a job with no sandbox": () => runTrue(world, "unconfined"),
    "`true` as a job in the sandbox, egress ready": () => runTrue(world, "laptop"),
  };
  await compare(contenders, 0);
  await compare(contenders, PAUSE_MS);
} finally {
  bare.kill();
  ssh?.close();
  agent.destroy();
  await world.close();
}
