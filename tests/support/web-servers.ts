/** A real nginx with the documented configuration, and a real CONNECT proxy, on free loopback ports. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { until } from "./programs.ts";
import { startRelay } from "./relay.ts";
import { HOST_CERTIFICATE, HOST_KEY, listenForTest } from "./test-host.ts";

const MAX_PORT_TRIES = 5;

/** Neither program can report a port that the system chose, so one that was free a moment ago is tried. */
async function startServer(program, argumentsFor) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-web-"));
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
    });
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.log += text));
    const ended = once(child, "close");
    onTestFinished(() => child.kill("SIGKILL") && ended);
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

export function startNginx(brainUrl, change = (text) => text) {
  return startServer("nginx", ({ port, folder, file }) => {
    const site = readFileSync(new URL("../../deploy/nginx.conf", import.meta.url), "utf8")
      .replace("listen 443", `listen 127.0.0.1:${port}`)
      .replace(/\S+fullchain\.pem/, file("cert.pem", HOST_CERTIFICATE))
      .replace(/\S+privkey\.pem/, file("key.pem", HOST_KEY))
      .replace("http://127.0.0.1:7420", brainUrl);
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
      (kind) => `${kind}_temp_path ${folder};`,
    );
    const config = `daemon off; master_process off; pid ${folder}/pid; events {} http { access_log off; ${temporary.join(" ")}\n${change(site)} }`;
    return ["-e", "stderr", "-p", folder, "-c", file("nginx.conf", config)];
  });
}

/** Tinyproxy, which wants a password. The network behind it has only `routes`: for each HOST:PORT, a loopback port. */
export async function startOfficeProxy(routes) {
  const asked = [];
  const office = createServer().on("connect", ({ url }, client) => {
    asked.push(url);
    if (!routes[url]) return void client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    const target = connect(
      routes[url](),
      "127.0.0.1",
      () => client.write("HTTP/1.1 200 OK\r\n\r\n") && client.pipe(target).pipe(client),
    );
    target.on("error", () => client.destroy());
    client.on("close", () => target.destroy());
  });
  const upstream = await listenForTest(office);
  const { port } = await startServer("tinyproxy", ({ port, file }) => {
    const settings = [
      `Port ${port}`,
      "Listen 127.0.0.1",
      "Timeout 600",
      "BasicAuth me hunter2",
      `Upstream http 127.0.0.1:${upstream}`,
    ];
    return ["-d", "-c", file("tinyproxy.conf", `${settings.join("\n")}\n`)];
  });
  return { asked, port, url: `http://me:hunter2@127.0.0.1:${port}` };
}
