/** A server for a task to run, which shows what reaches it. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";

/** The first port serves HTTP. Each further address echoes bytes, and says how many it got once its client has finished. */
const SOURCE = String.raw`
const [http, net, crypto] = ["node:http", "node:net", "node:crypto"].map(require);
const [port, ...others] = process.argv.slice(2);
let flooded = 0;
const web = http.createServer((request, response) => {
  const url = new URL(request.url, "http://localhost");
  const send = (type, body) => response.setHeader("content-type", type).end(body);
  for (const [name, value] of url.searchParams) response.appendHeader(name, value);
  if (url.pathname.endsWith("/headers")) return send("application/json", JSON.stringify(request.headers));
  if (url.pathname === "/echo") return request.pipe(response);
  if (url.pathname === "/moved") return response.writeHead(302).end();
  if (url.pathname === "/worker.js") return send("text/javascript", "");
  if (url.pathname === "/flooded") return send("text/plain", String(flooded));
  if (url.pathname !== "/flood") return send("text/html", "<title>Shop</title><h1>The shop on " + port + "</h1>");
  const block = Buffer.alloc(65536);
  const flood = () => { do flooded += block.length; while (response.write(block)); };
  response.on("drain", flood);
  flood();
});
web.on("upgrade", ({ headers }, socket) => {
  const accept = crypto.createHash("sha1").update(headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  socket.on("error", () => {}).write("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + accept + "\r\n\r\n");
  socket.write(Buffer.concat([Buffer.from([0x81, headers.origin.length]), Buffer.from(headers.origin)]));
});
const listening = others.map((address) => new Promise((resolve) => {
  const at = address.lastIndexOf(":");
  net.createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => {}).on("end", () => socket.end("[" + socket.bytesRead + "]")).pipe(socket, { end: false });
  }).listen(Number(address.slice(at + 1)), address.slice(0, at), resolve);
}));
Promise.all(listening).then(() => web.listen(Number(port), "127.0.0.1", () => console.log("ready")));
`;

export const writeTaskServer = (folder) => writeFileSync(join(folder, "server.cjs"), SOURCE);

export const startsServer = (args, extra = {}) => [
  "start",
  { command: `node server.cjs ${args}`, until: "ready", ...extra },
];
