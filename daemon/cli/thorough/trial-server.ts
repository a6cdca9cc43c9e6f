/** An HTTPS server on loopback. It answers curl and `git ls-remote`, but only if they bring the secret. */
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import type { Authority } from "../../egress/authority.ts";

export const TRIAL_BRANCH = "refs/heads/from-the-server";

export interface TrialServer {
  /** As HOST:PORT. */
  host: string;
  port: number;
  connections: number;
  requests: { path: string; hadSecret: boolean }[];
  close(): void;
}

export async function startServer(authority: Authority, secret: string): Promise<TrialServer> {
  const identity = await authority.identityFor("localhost");
  const server = createServer({ SNICallback: (_name, use) => use(null, identity) }, (request, response) => {
    const [path = "", header = ""] = [request.url, request.headers.authorization];
    const credential = /^basic /i.test(header) ? Buffer.from(header.slice("basic ".length), "base64") : header;
    const hadSecret = credential.includes(secret);
    trialServer.requests.push({ path, hadSecret });
    if (!hadSecret) response.writeHead(401, { "www-authenticate": 'Basic realm="doctor"' }).end("No secret came.\n");
    else if (path.includes("/info/refs")) response.end(`${"1".repeat(40)}\t${TRIAL_BRANCH}\n`);
    else if (path.endsWith("/HEAD")) response.end(`ref: ${TRIAL_BRANCH}\n`);
    // Some services repeat a key, which the proxy must take out of the answer.
    else response.end(`Welcome, ${secret}\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const trialServer: TrialServer = {
    host: `localhost:${port}`,
    port,
    connections: 0,
    requests: [],
    close: () => server.close().closeAllConnections(),
  };
  server.on("connection", () => trialServer.connections++);
  return trialServer;
}
