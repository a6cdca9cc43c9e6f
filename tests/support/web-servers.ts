import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { startServer } from "./real-server.ts";
import { HOST_CERTIFICATE, HOST_KEY, listenForTest } from "./test-host.ts";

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
  office.on("request", (incoming, response) => {
    const { hostname, port, pathname, search } = new URL(incoming.url);
    const route = routes[`${hostname}:${port || 80}`];
    asked.push(incoming.url);
    if (!route) return void response.writeHead(403).end();
    const { method, headers } = incoming;
    const onward = request({ host: "127.0.0.1", port: route(), path: pathname + search, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => response.destroy()));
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
