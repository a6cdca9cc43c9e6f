import { expect, onTestFinished, test } from "vitest";
import { pluginRoutes } from "../../../brain/api/routes/plugin-routes.ts";
import { makePlugin, savePlugin } from "../../../brain/plugins/plugins.ts";
import { readPlugin } from "../../../brain/plugins/read-plugin.ts";
import { makeRig, says } from "../../support/agent-rig.ts";

test("a token that only reads isn't shown the keys that a plugin's servers were declared with", async () => {
  const { store, close } = await makeRig(() => says(""));
  onTestFinished(close);
  const servers = {
    local: { command: "serve", args: ["--token", "key-1"], env: { API_KEY: "key-2" } },
    remote: { url: "https://mcp.example.com/key-3/mcp?token=key-4" },
  };
  const files = new Map([[".mcp.json", { bytes: Buffer.from(JSON.stringify(servers)), isExecutable: false }]]);
  const plugin = await makePlugin(files, readPlugin(files, "ops"), { source: "ops", commitId: null, isProposed: 0 });
  await store.transact((tx) => savePlugin(tx, plugin));
  const route = pluginRoutes.find(({ id }) => id === "listPlugins");
  const listFor = (scope) => route.handle({ store, remoteServers: new Map(), caller: { scope } });

  expect(new Set(JSON.stringify(await listFor("full")).match(/key-\d/g)).size).toBe(4);
  const listed = await listFor("read");
  expect(JSON.stringify(listed)).not.toMatch(/key-\d/);
  expect(listed.items).toMatchObject([{ machineServers: [{ name: "local" }], remoteServers: [{ name: "remote" }] }]);
});
