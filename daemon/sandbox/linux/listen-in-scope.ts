/**
 * A program of its own, started in a scope's network. It opens a listener for each target that it is sent, and hands
 * that to the keeper, which can't enter another network itself.
 */
import { once } from "node:events";
import { createServer, isIP } from "node:net";
import type { Target } from "../../net/target.ts";

async function handOver({ host, port }: Target): Promise<void> {
  const server = createServer().listen(port, isIP(host) ? host : "127.0.0.1");
  await once(server, "listening");
  await new Promise((sent) => process.send?.(port, server, {}, sent));
  server.close();
}

process.once("message", async (targets: Target[]) => {
  // A port that a job has just taken stays the job's.
  await Promise.allSettled(targets.map(handOver));
  process.disconnect();
});
