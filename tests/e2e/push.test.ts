import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startPushService } from "../support/services/push.ts";
import { shiftedClock } from "../support/shifted-clock.ts";
import { startWorld } from "../support/test-world.ts";

test("a push goes through the proxy, and one that a crash cuts short goes again under the same topic", async () => {
  const service = await startPushService();
  // The mock is the proxy too, and the only way to this name.
  const env = { HTTP_PROXY: service.origin, FARHAND_PUSH_SERVICES: "http://push.test" };
  const unnamed = service.subscription();
  service.origin = env.FARHAND_PUSH_SERVICES;
  const world = await startWorld({ env, script: () => ({ text: "Which shop?" }) });
  const secret = (await world.post("/v1/sign-in-links")).url.split("=").at(-1);
  const post = (path, body, cookie = "") =>
    fetch(world.url + path, {
      method: "POST",
      headers: { origin: world.url, cookie, connection: "close" },
      body: JSON.stringify(body),
    });
  const [cookie] = (await post("/v1/sign-in", { secret })).headers.get("set-cookie").split(";");
  const subscribe = async (body) => (await post("/v1/push/subscription", body, cookie)).status;
  const good = service.subscription();
  const offCurve = { ...good, keys: { ...good.keys, p256dh: `B${"A".repeat(86)}` } };
  for (const bad of [unnamed, offCurve, { ...good, keys: { ...good.keys, auth: "short" } }, { ...good, endpoint: "x" }])
    expect(await subscribe(bad)).toBe(400);
  expect((await world.request("POST", "/v1/push/subscription", good)).status).toBe(403);
  expect(await subscribe(good)).toBe(200);

  service.intercept = () => true;
  await world.say("Fix the shop.");
  await until(() => service.requests.length === 1);
  await world.killBrain();
  service.intercept = () => false;
  await world.startBrain(shiftedClock(20_000));
  await until(() => service.requests.length === 2);
  const [first, second] = service.requests.map(({ key, topic, message }) => ({ key, topic, message }));
  expect(first).toMatchObject({ ...(await world.get("/v1/push/key")), message: { body: "Which shop?" } });
  expect(second).toEqual(first);
});
