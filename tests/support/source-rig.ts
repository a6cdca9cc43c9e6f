/** One real connector that listens into a rig's database, with no model and no process of its own. */
import { parse } from "smol-toml";
import { onTestFinished } from "vitest";
import { configureSources } from "../../brain/connectors/configure.ts";
import { SourceSettings } from "../../brain/connectors/settings.ts";
import { openSources } from "../../brain/connectors/sources.ts";
import { says } from "./agent-rig.ts";
import { startRig } from "./test-rig.ts";

export async function openSource(toml, env) {
  const { store } = await startRig(() => says());
  const settings = SourceSettings.parse(parse(toml).sources);
  const [{ connector, port }] = await openSources(
    store,
    configureSources(settings, (variable) => env[variable]),
  );
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  return {
    connector,
    listen: () =>
      new Promise((ready, fail) => connector.listen({ ...port, ready: async () => ready() }, stop.signal).catch(fail)),
    /** What the Router has been told, oldest first. */
    heard: () => store.db.selectFrom("inbox").select(["trust", "shown", "threadId"]).orderBy("id").execute(),
  };
}

export const postTo = (thread, text, fields = {}) => ({
  ...{ key: "post_abc", thread, text, address: null, isFile: false, createdAt: Date.now(), ...fields },
});
