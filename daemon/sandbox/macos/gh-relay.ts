/**
 * On macOS, a `gh` built with Go before 1.27 trusts only the system's CAs, so it would refuse the proxy's. With its
 * setting `http_unix_socket` it sends plain HTTP to a socket instead. This hands those requests to the proxy, as the
 * job's own requests for https:// addresses, so the same rules and secrets apply.
 */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request as send } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream";

const MAX_CONNECTIONS = 64;

/**
 * `folder` becomes the job's GH_CONFIG_DIR, and no other job may reach it. Returns a function that closes the relay.
 */
export async function startGhRelay(folder: string, proxyUrl: string): Promise<() => void> {
  const { hostname, port, username, password } = new URL(proxyUrl);
  const login = `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  // An upload may take any time. The proxy ends one that stalls.
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    const { method, url, headers } = request;
    const path = `https://${headers.host}${url}`;
    // `send` throws on other characters.
    if (!/^[!-~]+$/.test(path)) return void response.writeHead(400).end();
    const onward = { ...headers, "proxy-authorization": login };
    const outgoing = send({ host: hostname, port, method, path, headers: onward, agent: false }, (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
      pipeline(answer, response, () => {});
    });
    response.on("close", () => outgoing.destroy());
    request.pipe(outgoing.on("error", () => response.destroy()));
  });
  server.maxConnections = MAX_CONNECTIONS;
  const socket = join(folder, "proxy.sock");
  writeFileSync(join(folder, "config.yml"), `version: "1"\nhttp_unix_socket: ${JSON.stringify(socket)}\n`);
  await once(server.listen(socket), "listening");
  // gh itself reports a connection that can't be accepted.
  server.on("error", () => {});
  return () => server.close().closeAllConnections();
}
