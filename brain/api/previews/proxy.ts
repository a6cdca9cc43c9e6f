/** Passes a browser's request on to a task's server. Bodies stream both ways, and are never changed. */
import { type Agent, type IncomingMessage, request, type ServerResponse } from "node:http";
import { type Duplex, pipeline } from "node:stream";
import { joinStreams } from "../../../common/forward.ts";
import { messageOf } from "../../../common/problem.ts";
import { Rejection } from "../../store/rejection.ts";
import { requestHeaders, responseHeaders } from "./headers.ts";
import type { Preview } from "./hosts.ts";

const MAX_HEADER_BYTES = 64 * 1024;

function ask(agent: Agent, preview: Preview, { method, url: path, headers }: IncomingMessage, extra = {}) {
  const target = { agent, host: preview.taskId, port: preview.port, maxHeaderSize: MAX_HEADER_BYTES };
  return request({ ...target, method, path, headers: { ...requestHeaders(headers, preview), ...extra } });
}

const explained = (error: unknown, { port }: Preview) =>
  error instanceof Rejection
    ? error
    : new Rejection("conflict", `The server on port ${port} didn't answer in plain HTTP: ${messageOf(error)}.`);

/** Resolves once the response has begun. If none comes, it rejects without having written to `outgoing`. */
export async function proxyRequest(
  agent: Agent,
  preview: Preview,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const { method = "", headers } = incoming;
  const isRepeatable = /^(GET|HEAD)$/.test(method) && !headers["content-length"] && !headers["transfer-encoding"];
  while (!outgoing.destroyed) {
    const asking = ask(agent, preview, incoming);
    const hangUp = () => outgoing.writableFinished || asking.destroy();
    outgoing.on("close", hangUp);
    if (isRepeatable) asking.end();
    else incoming.pipe(asking);
    try {
      const answer = await new Promise<IncomingMessage>((resolve, reject) => {
        asking.on("response", resolve).on("error", reject);
        asking.on("close", () => reject(new Error("it closed the connection")));
      });
      outgoing.writeHead(answer.statusCode ?? 0, responseHeaders(answer.headers, preview)).flushHeaders();
      // A failure cuts the connection, which is how the browser learns of it.
      return void pipeline(answer, outgoing, () => {});
    } catch (error) {
      outgoing.off("close", hangUp);
      asking.destroy();
      // The server may have closed a pooled connection just as this request set out.
      if (!isRepeatable || !asking.reusedSocket) throw explained(error, preview);
    }
  }
}

/**
 * Resolves once the WebSocket is open. If the server doesn't open it, this rejects without having written to `socket`.
 */
export function proxyUpgrade(agent: Agent, preview: Preview, incoming: IncomingMessage, socket: Duplex, head: Buffer) {
  const upgrading = { connection: "Upgrade", upgrade: "websocket" };
  const asking = ask(agent, preview, incoming, upgrading).end();
  socket.on("close", () => asking.destroy());
  return new Promise<void>((resolve, reject) => {
    asking.on("error", (error) => reject(explained(error, preview)));
    asking.on("response", ({ statusCode }) => {
      reject(new Rejection("conflict", `The server answered ${statusCode}, and opened no WebSocket.`));
      asking.destroy();
    });
    asking.on("upgrade", (answer, server, serverHead) => {
      const lines = Object.entries({ ...responseHeaders(answer.headers, preview), ...upgrading }).flatMap(
        ([name, values]) => [values ?? []].flat().map((value) => `${name}: ${value}\r\n`),
      );
      socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
      socket.write(serverHead);
      server.write(head);
      joinStreams(socket, server);
      resolve();
    });
  });
}
