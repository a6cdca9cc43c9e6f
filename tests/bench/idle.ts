import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { PROGRAMS, until } from "../support/programs.ts";
import { memoryMiB } from "./figures.ts";

const SETTLE_MS = 30_000;
const WATCH_MS = 30_000;
const FLOOD = "yes | head -c 1073741824";

function processorMs(pid) {
  const nanoseconds = (thread) => Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread) / 1e6, 0);
}

export async function idle(world) {
  async function daemon(name, ...flags) {
    const machine = await world.addMachine(name, { run: false });
    const { pid } = machine.start("farhand-daemon", ["run", ...flags]);
    await until(() => world.isOnline(name));
    return { ...machine, pid };
  }
  const [fresh, flooded, followed] = [await daemon("fresh"), await daemon("flooded"), await daemon("followed")];
  const tunnelled = await daemon("tunnelled", "--brain", world.url);
  await world.post("/v1/jobs?wait=600", { machine: "flooded", command: FLOOD });
  const follow = [PROGRAMS.farhand, "run", "followed", "--", FLOOD];
  await once(spawn(process.execPath, follow, { env: world.server.env, stdio: "ignore" }), "exit");
  const bare = spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]);
  await until(() => [flooded, followed].every(({ keeperPids }) => keeperPids().length === 0));
  await sleep(SETTLE_MS);

  const processes = Object.entries({
    "Bare Node": bare,
    "An idle daemon": fresh,
    "After a job printed 1 GiB": flooded,
    "After `farhand run` followed such a job": followed,
    "Linked through a WebSocket": tunnelled,
  }).map(([name, { pid }]) => ({ name, pid, before: processorMs(pid) }));
  await sleep(WATCH_MS);
  for (const { name, pid, before } of processes) {
    const share = (100 * (processorMs(pid) - before)) / WATCH_MS;
    const ratio = (memoryMiB(pid) / memoryMiB(bare.pid)).toFixed(2);
    console.log(`${name}: ${memoryMiB(pid).toFixed(1)} MiB resident, ${ratio}x, ${share.toFixed(3)}% of a core`);
  }
  bare.kill();
}
