import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { builds } from "./builds.ts";
import { memoryMiB, processorMs } from "./figures.ts";

const SETTLE_MS = 30_000;
const WATCH_MS = 30_000;
const FLOOD = "yes | head -c 1073741824";

/** Gives one daemon of the build for each case, once it has done its work. */
async function startDaemons(world, build) {
  const nameOf = (kind) => `${build.name.toLowerCase()}-${kind}`;
  async function daemon(kind, ...flags) {
    const machine = await world.addMachine(nameOf(kind), { run: false, install: build.install });
    const { pid } = machine.start("farhand-daemon", ["run", ...flags]);
    await until(() => world.isOnline(nameOf(kind)));
    return { ...machine, pid };
  }
  const daemons = {
    "an idle daemon": await daemon("fresh"),
    "linked through a WebSocket": await daemon("tunnelled", "--brain", world.url),
    "after a job printed 1 GiB": await daemon("flooded"),
    "after `farhand run` followed such a job": await daemon("followed"),
  };
  await world.post("/v1/jobs?wait=600", { machine: nameOf("flooded"), command: FLOOD });
  const follow = [build.install().farhand, "run", nameOf("followed"), "--", FLOOD];
  const [code] = await once(spawn(process.execPath, follow, { env: world.server.env, stdio: "ignore" }), "exit");
  if (code !== 0) throw new Error(`\`farhand run\` exited with ${code}`);
  return Object.entries(daemons).map(([name, machine]) => ({ ...machine, name: `${build.name}, ${name}` }));
}

/** Every build's daemons link to the current brain, and are watched at the same time. */
export async function idle(world) {
  const daemons = [];
  for (const build of builds()) daemons.push(...(await startDaemons(world, build)));
  await until(() => daemons.every(({ keeperPids }) => keeperPids().length === 0));
  const bare = spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]);
  await sleep(SETTLE_MS);

  const processes = [{ name: "Bare Node", pid: bare.pid }, ...daemons];
  const before = processes.map(({ pid }) => processorMs(pid));
  await sleep(WATCH_MS);
  for (const [index, { name, pid }] of processes.entries()) {
    const share = (100 * (processorMs(pid) - before[index])) / WATCH_MS;
    const ratio = (memoryMiB(pid) / memoryMiB(bare.pid)).toFixed(2);
    console.log(`${name}: ${memoryMiB(pid).toFixed(1)} MiB resident, ${ratio}x, ${share.toFixed(3)}% of a core`);
  }
  bare.kill();
}
