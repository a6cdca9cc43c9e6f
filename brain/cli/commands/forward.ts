import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import type { Duplex } from "node:stream";
import { type Client, withQuery } from "../../../clients/typescript/client.ts";
import type { NodeClient } from "../../../clients/typescript/node-transport.ts";
import type { PortsView } from "../../../common/api/port-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { bytesOf, cut, FORWARD_OPTIONS, FORWARD_PATH, joinStreams } from "../../../common/forward.ts";
import { isPort } from "../../../common/ports.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { findBrain } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";

const MAX_CONNECTIONS = 128;
const HANDSHAKE_MS = 60_000;

const say = (line: string) => process.stderr.write(`${line}\n`);

/** Runs until it is interrupted. Each connection has a WebSocket of its own, so the brain may come and go between them. */
export async function forward(
  given: string,
  portText: string,
  { local = portText }: { local?: string },
): Promise<void> {
  const port = parsePort(portText);
  const localPort = local === "0" ? 0 : parsePort(local);
  const client = findBrain();
  const task = await resolveId(client, "task", given);
  const warning = await checkPort(client, task, port);

  let lastFailure = warning;
  const server = createServer({ allowHalfOpen: true, noDelay: true }, async (socket) => {
    // Errors can be ignored here: `joinStreams` notices a client that has disconnected.
    socket.on("error", () => {});
    try {
      const remote = await connect(client, task, port);
      lastFailure = undefined;
      joinStreams(socket, remote);
    } catch (error) {
      if (messageOf(error) !== lastFailure) say(messageOf(error));
      lastFailure = messageOf(error);
      cut(socket);
    }
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(localPort, "127.0.0.1"), "listening").catch((error) => {
    const cause = { EADDRINUSE: "it is in use", EACCES: "this user may not open it" }[codeOf(error) ?? ""];
    throw new Problem(
      `Can't listen on port ${localPort} of this computer: ${cause ?? messageOf(error)}.`,
      "Choose another with --local PORT. With --local 0, a free one is chosen.",
    );
  });
  console.log(`http://localhost:${(server.address() as AddressInfo).port}`);
  say(`That leads to port ${port} of ${task}, until you press Ctrl-C.`);
  if (warning) say(warning);
  await once(server, "close");
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && isPort(Number(text))) return Number(text);
  throw new Problem(`"${text}" is not a port.`, "Give a whole number from 1 to 65535.");
}

/** Throws if the port can never be reached. Otherwise returns any temporary problem. */
async function checkPort(client: Client, task: string, port: number): Promise<string | undefined> {
  const path = `/v1/tasks/${encodeURIComponent(task)}`;
  const { endedAt } = await client.get<TaskView>(path);
  const { items, problem, lasting, servesUntil } = await client.get<PortsView>(`${path}/ports`);
  if (problem && lasting) throw new Problem(problem);
  if (endedAt && !servesUntil && items.length === 0) {
    throw new Problem(
      `${task} has ended, and has no server running.`,
      `Ask for one with \`farhand task steer ${task} "start the server and leave it running"\`.`,
    );
  }
  const found = items.find((item) => item.port === port);
  if (found || problem) return found?.refusal ?? problem;
  const others = items.length > 0 ? ` It listens on ${items.map((item) => item.port).join(", ")}.` : "";
  return `None of the task's commands listens on port ${port} yet.${others}`;
}

function connect(client: NodeClient, task: string, port: number): Promise<Duplex> {
  const path = withQuery(FORWARD_PATH, { task, port });
  const options = { ...FORWARD_OPTIONS, handshakeTimeout: HANDSHAKE_MS };
  return new Promise((resolve, reject) =>
    client.openSocket(path, options, (socket) => socket.on("open", () => resolve(bytesOf(socket))), reject),
  );
}
