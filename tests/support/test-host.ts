/** Servers on loopback that stand for the hosts which jobs reach. */
import "reflect-metadata";
import { execFileSync, spawn } from "node:child_process";
import { KeyObject, webcrypto } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import * as x509 from "@peculiar/x509";
import { onTestFinished } from "vitest";

const ECDSA = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** Self-signed, so it is also what a client must trust. */
export async function makeCertificate(names) {
  const keys = await webcrypto.subtle.generateKey(ECDSA, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: "CN=Test host",
    keys,
    signingAlgorithm: ECDSA,
    notBefore: new Date(Date.now() - 60_000),
    extensions: [
      new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
    ],
  });
  return {
    cert: certificate.toString("pem"),
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }),
  };
}

export const { cert: HOST_CERTIFICATE, key: HOST_KEY } = await makeCertificate([
  "localhost",
  "api.test",
  "other.test",
  "127.0.0.1",
]);

/** Listens until the test ends, and gives the port. */
export async function listenForTest(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Keeps each request in `seen`, with its body read. By default it answers with the request's headers. */
export async function startHost(handle = echoHeaders, { tls = true } = {}) {
  const host = { seen: [], connections: 0, closed: 0, port: 0 };
  const server = tls ? https.createServer({ key: HOST_KEY, cert: HOST_CERTIFICATE }) : http.createServer();
  server.keepAliveTimeout = 0;
  server.on("connection", (socket) => {
    host.connections++;
    socket.on("close", () => host.closed++);
  });
  server.on("request", async (incoming, response) => {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, body: await buffer(incoming).catch(() => Buffer.alloc(0)) };
    host.seen.push(request);
    await handle(request, response);
  });
  host.port = await listenForTest(server);
  return host;
}

export const echoHeaders = ({ headers }, response) => response.end(JSON.stringify(headers));

export const basicPair = ({ headers }) => Buffer.from(headers.authorization?.slice(6) ?? "", "base64").toString();

/** A real git server for `/acme/shop.git`, which takes `token` as the password. `/user` echoes, for the same token. */
export async function startGitHost(root, token) {
  const repository = join(root, "acme", "shop.git");
  const env = { PATH: process.env.PATH, HOME: root };
  const git = (...args) => execFileSync("git", args, { env, encoding: "utf8" });
  git("init", "--quiet", "--bare", repository);
  const host = await startHost(async (request, response) => {
    const { method, url, headers, body } = request;
    if (headers.authorization !== `Bearer ${token}` && !basicPair(request).endsWith(`:${token}`)) {
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    }
    if (url === "/user") return response.end(JSON.stringify({ login: "alice", sent: headers.authorization }));
    const [path, query = ""] = url.split("?");
    const backend = spawn("git", ["http-backend"], {
      env: {
        ...env,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: "1",
        GIT_PROTOCOL: headers["git-protocol"],
        REMOTE_USER: "alice",
        REQUEST_METHOD: method,
        PATH_INFO: path,
        QUERY_STRING: query,
        CONTENT_TYPE: headers["content-type"],
        HTTP_CONTENT_ENCODING: headers["content-encoding"],
      },
    });
    backend.stdin.on("error", () => {}).end(body);
    const answer = await buffer(backend.stdout);
    const split = answer.indexOf("\r\n\r\n");
    const fields = Object.fromEntries(`${answer.subarray(0, split)}`.split("\r\n").map((line) => line.split(": ")));
    return response.writeHead(Number.parseInt(fields.Status ?? "200", 10), fields).end(answer.subarray(split + 4));
  });
  return Object.assign(host, {
    branches: () => git("-C", repository, "branch", "--format=%(refname:short)").match(/.+/g),
  });
}
