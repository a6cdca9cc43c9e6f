import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { shiftedClock } from "../support/shifted-clock.ts";
import { startWorld } from "../support/test-world.ts";

async function browserOf(world) {
  async function send(method, path, headers = {}, body = undefined) {
    const [response] = await once(
      request(world.url + path, { method, headers, agent: false }).end(body && JSON.stringify(body)),
      "response",
    );
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  }
  const origin = world.url;
  const linkFrom = async (headers) =>
    (await world.request("POST", "/v1/sign-in-links", {}, headers)).body.url.split("=").at(-1);
  const trade = (secret, headers = { origin }) => send("POST", "/v1/sign-in", headers, { secret });
  const signIn = async (headers) => (await trade(await linkFrom(headers))).headers["set-cookie"][0].split(";")[0];
  function feed(headers) {
    const socket = new WebSocket(`${world.url.replace("http", "ws")}/v1/feed`, { headers });
    return once(socket, "open").then(
      () => socket,
      ({ message }) => Number(message.slice(-3)),
    );
  }
  return { send, origin, linkFrom, trade, signIn, feed };
}

test("a link signs one browser in, whose cookie counts only from the dashboard's own origin and host", async () => {
  const world = await startWorld({ env: { FARHAND_PUBLIC_URL: "https://brain.test" } });
  const { send, origin, trade, feed } = await browserOf(world);
  const [, secret] = /^https:\/\/brain.test\/#sign-in=(.*)\n$/.exec((await world.farhand("dashboard")).stdout);
  expect((await trade(secret, { origin: "http://other.test" })).status).toBe(403);
  const [set] = (await trade(secret)).headers["set-cookie"];
  expect([set, (await trade(secret)).status]).toEqual([expect.stringMatching(/; HttpOnly; SameSite=Strict$/), 401]);

  const cookie = set.split(";")[0];
  const port = new URL(origin).port;
  const rebound = { host: `other.test:${port}`, origin: `http://other.test:${port}` };
  const statuses = async (headers) => [
    (await send("POST", "/v1/invites", { cookie, ...headers })).status,
    await feed({ cookie, ...headers }).then((socket) => socket.terminate?.() ?? socket.url ?? socket),
  ];
  expect(await statuses({ origin })).toEqual([200, expect.stringContaining("ws:")]);
  expect(await statuses({ origin: "https://brain.test", host: `brain.test:${port}` })).toEqual([
    200,
    expect.stringContaining("ws:"),
  ]);
  expect(await statuses({})).toEqual([401, 401]);
  for (const headers of [{ origin: "http://127.0.0.1:1" }, { origin: "null" }, rebound])
    expect(await statuses(headers)).toEqual([403, 403]);
  expect((await send("GET", "/v1/tasks", { cookie, "sec-fetch-site": "same-site" })).status).toBe(401);
  expect((await send("GET", "/", rebound)).status).toBe(403);
  expect((await send("POST", "/v1/tokens", { cookie, origin }, { name: "mine" })).status).toBe(403);
  expect((await send("GET", "/")).headers["content-security-policy"]).toMatch(/^default-src 'none'(?!.*unsafe)/);
  expect((await send("GET", "/assets/..%2Ffarhand.js")).status).toBe(404);
});

test("a browser's time ends with the token that let it in, and a link's after an hour", async () => {
  const world = await startWorld();
  const { send, origin, linkFrom, trade, signIn, feed } = await browserOf(world);
  const status = async (cookie) => (await send("GET", "/v1/tasks", { cookie })).status;
  const { token } = await world.post("/v1/tokens", { name: "phone" });
  const [named, owners, link] = [await signIn({ authorization: `Bearer ${token}` }), await signIn(), await linkFrom()];
  const closed = once(await feed({ cookie: named, origin }), "close");
  await world.request("DELETE", "/v1/tokens/phone");
  await closed;
  await world.killBrain();
  await world.startBrain(shiftedClock(61 * 60_000));
  expect([await status(named), await status(owners), (await trade(link)).status]).toEqual([401, 200, 401]);
  await world.killBrain();
  await world.startBrain({ FARHAND_TOKEN: "another" });
  expect(await status(owners)).toBe(401);
});
