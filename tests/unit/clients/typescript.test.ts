import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { findEndpoint } from "../../../brain/settings/endpoint.ts";
import { loadSettings } from "../../../brain/settings/load.ts";
import { followFeed } from "../../../clients/typescript/feed.ts";
import { findEndpointFor } from "../../../clients/typescript/find-brain.ts";
import { connect } from "../../../clients/typescript/node-transport.ts";

test("a reader that falls far behind the feed is disconnected, and still gets each entry once", async () => {
  const last = 2500;
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  onTestFinished(() => server.close());
  server.on("connection", (socket, { url }) => {
    const after = Number(/after=(\d+)/.exec(url)[1]);
    socket.on("error", () => {}).send(JSON.stringify({ type: "start", cursor: after }));
    for (let cursor = after + 1; cursor <= last; cursor++) socket.send(JSON.stringify({ type: "machine", cursor }));
  });
  await once(server, "listening");

  const cursors = [];
  for await (const { cursor } of followFeed(connect({ url: `http://127.0.0.1:${server.address().port}` }), {
    after: 0,
  })) {
    if (cursor === 0) await expect.poll(() => server.clients.size).toBe(0);
    cursors.push(cursor);
    if (cursor === last) break;
  }
  expect(cursors).toEqual(Array.from({ length: last + 1 }, (_, index) => index));
  await expect.poll(() => server.clients.size).toBe(0);
});

test("a POST that gets no answer is said to be uncertain, and isn't sent again", async () => {
  let requests = 0;
  const server = createServer(() => requests++).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const posting = connect({ url: `http://127.0.0.1:${server.address().port}` }, 200).post("/v1/messages");
  await expect(posting).rejects.toMatchObject({ uncertain: true, message: expect.stringContaining("may have been") });
  expect(requests).toBeLessThanOrEqual(1);
});

const OWN = { "brain/url": "http://127.0.0.1:9001\n", "brain/token": "own\n" };
const LOGIN = { ...OWN, "login.toml": 'url = "https://a.invalid"\ntoken = "login"' };
const FILE = { ...LOGIN, "farhand.toml": 'url = "http://b.invalid/"\ntoken = "file"\nallow_http = true' };

test.each([
  [{}, {}, "http://127.0.0.1:7420", undefined],
  [{}, { FARHAND_HTTP: "127.0.0.1:9002" }, "http://127.0.0.1:9002", undefined],
  [OWN, { FARHAND_TOKEN: "" }, "http://127.0.0.1:9001", "own"],
  [LOGIN, {}, "https://a.invalid", "login"],
  [LOGIN, { FARHAND_URL: "https://c.invalid" }, "https://c.invalid", undefined],
  [FILE, {}, "http://b.invalid", "file"],
  [FILE, { FARHAND_TOKEN: "given", FARHAND_ALLOW_HTTP: "false" }, "http://b.invalid", "given"],
])("the library finds the brain and the token that the command does (%#)", (files, variables, url, token) => {
  const home = mkdtempSync(join(tmpdir(), "farhand-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  mkdirSync(join(home, "brain"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(home, name), text);
  const env = { FARHAND_HOME: home, ...variables };
  const { from: _, ...ofCommand } = findEndpoint(loadSettings({}, env));
  expect(findEndpointFor({}, env)).toMatchObject({ ...ofCommand, url, token });
});
