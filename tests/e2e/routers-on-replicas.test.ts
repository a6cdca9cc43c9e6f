import { describe, expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { balance } from "../support/replicas.ts";
import { gate, heardBy } from "../support/scripts.ts";
import { HOOK_SECRET, sendHook } from "../support/services/github.ts";
import { makeWorld } from "../support/world.ts";

const webhook = (name) => `[sources.webhooks.${name}]\nsecret_env = "HOOK_SECRET"\n`;

describe.skipIf(!has("postgres"))("on two replicas", () => {
  test("Routers of different audiences step side by side, and one whose replica dies is taken over", async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.stop);
    const [asked, held] = [[], gate()];
    async function script(request) {
      const [heard] = heardBy(request);
      if (!heard) return { text: "" };
      // Each replica has a key of its own, which tells who is calling.
      const replica = request.headers.authorization.replace("Bearer ", "");
      if (heard.text === "docs" && replica === "first") return { text: "" };
      asked.push({ text: heard.text, replica, signal: request.signal });
      await held.opened;
      return { text: `${heard.text} by ${replica}` };
    }
    const env = { HOOK_SECRET, FARHAND_DATABASE_URL: await postgres.createDatabase() };
    const world = await makeWorld({ script, env, toml: webhook("shop") + webhook("docs") });
    onTestFinished(world.close);
    const { add } = balance(world);
    function startReplica(name) {
      world.server.env.FARHAND_MODEL_KEY = name;
      return add({ ownHome: false }).start();
    }
    let sent = 0;
    const send = (name) => sendHook(world, "", { id: String(++sent), text: name }, { name });
    const inFlight = () =>
      asked.filter(({ signal }) => !signal.aborted).map(({ text, replica }) => `${text} on ${replica}`);

    const first = await startReplica("first");
    await send("shop");
    await expect.poll(inFlight).toEqual(["shop on first"]);
    await startReplica("second");
    // Either replica may take a step, so ask until the second has one.
    const isDropped = async () => (await world.get("/v1/triggers")).items[0].outcome === "dropped";
    while (asked.length === 1) {
      await send("docs");
      await until(() => asked.length > 1 || isDropped());
    }
    expect(inFlight()).toEqual(["shop on first", "docs on second"]);

    await first.kill();
    await expect.poll(inFlight).toEqual(["docs on second", "shop on second"]);
    held.open();
    await expect.poll(async () => (await world.replies()).sort()).toEqual(["docs by second", "shop by second"]);
  });
});
