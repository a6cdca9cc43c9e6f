/** An installed server program, for one test, on a free loopback port. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { until } from "./programs.ts";
import { startRelay } from "./relay.ts";

const MAX_PORT_TRIES = 5;

/** These programs can't report a port that the system chose, so one that was free a moment ago is tried. */
export async function startServer(program, argumentsFor, { signal = "SIGKILL", ...options } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-server-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const server = { port: 0, log: "" };
  for (let tries = 0; tries < MAX_PORT_TRIES; tries++) {
    const placeholder = await startRelay(0);
    await placeholder.close();
    server.port = placeholder.port;
    const child = spawn(locate(program), argumentsFor({ port: server.port, folder, file }), {
      stdio: ["ignore", "pipe", "pipe"],
      ...options,
    });
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.log += text));
    const ended = once(child, "close");
    onTestFinished(() => child.kill(signal) && ended);
    await until(async () => child.exitCode !== null || (await accepts(server.port)));
    if (child.exitCode === null) return server;
  }
  throw new Error(`${program} didn't start: ${server.log}`);
}

function accepts(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
