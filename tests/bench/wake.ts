import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";

const ASLEEP_MS = 6000;
/** How long after waking the network comes back. */
const DELAYS_MS = [0, 0, 300, 1000, 2200, 5000, 9000, 20_000];

/** SIGSTOP stands in for the sleep, and a relay that resets every connection for the missing network. */
export async function wake(world) {
  const { daemon, relay } = await world.addMachine("laptop");
  const times = [];
  for (const delay of DELAYS_MS) {
    daemon.signal("SIGSTOP");
    relay.cut();
    await sleep(ASLEEP_MS);
    daemon.signal("SIGCONT");
    await sleep(delay);
    relay.restore();
    const back = performance.now();
    await until(() => world.isOnline("laptop"));
    times.push(Math.round(performance.now() - back));
    await sleep(1500);
  }
  console.log(`Online after the network's return, for each delay: ${times.join(", ")} ms`);
}
