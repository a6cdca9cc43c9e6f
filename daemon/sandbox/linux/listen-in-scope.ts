/**
 * A separate program that runs in a scope's network. It opens a listener for each target that it is sent, and passes
 * the listener to the keeper, which can't enter another network itself.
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
  // Failures are ignored: if a job has just taken a port, the job keeps it.
  await Promise.allSettled(targets.map(handOver));
  process.disconnect();
});
