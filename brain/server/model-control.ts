/** Showing, testing and changing the models of a running brain. */
import type { ModelView } from "../../common/api/dashboard-views.ts";
import { log } from "../../common/log.ts";
import type { ModelControl } from "../api/http/route.ts";
import { defaultUrl } from "../models/defaults.ts";
import { tryModels } from "../models/trial.ts";
import { clearTroublesOf } from "../models/troubles.ts";
import { retryAll } from "../sessions/sessions.ts";
import type { Settings } from "../settings/load.ts";
import { afterChange, rolesOf } from "../settings/model-change.ts";
import { namedModel } from "../settings/models.ts";
import { modelsInForce, namesModels, underNewSettings, withoutCredentials } from "../settings/models-in-force.ts";
import { parseSaved, readSavedText, type SavedModels, writeSaved } from "../settings/saved-model.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store, Tx } from "../store/store.ts";
import { ROLE_NAMES } from "../store/tables.ts";
import { retryInboxes } from "../triggers/inbox.ts";
import type { LiveAgent } from "./live-agent.ts";

/** Errors from testing a change give no advice on settings, because the change itself is what needs correcting. */
const NO_ADVICE = { api: "", key: "", url: "", name: "" };

/** Called when the brain starts. Settings that were edited after the owner's saved choice take precedence over it. */
export async function yieldToNewSettings(tx: Tx, settings: Settings): Promise<void> {
  const remaining = underNewSettings(settings, parseSaved(await readSavedText(tx.db, settings), settings));
  if (!remaining) return;
  log.info("The settings' models or keys have changed, and win over the saved choice. See `farhand model`.");
  await writeSaved(tx, settings, remaining);
}

/** `follow` brings this brain up to date with what is saved. */
export function modelControl(
  store: Store,
  settings: Settings,
  live: LiveAgent,
  follow: () => Promise<void>,
): ModelControl {
  const { values } = settings;

  async function view(): Promise<ModelView> {
    const { models, saved } = await live.refresh();
    if (typeof models === "string") return { configured: false, items: [], problem: models };
    const items = ROLE_NAMES.map(async (role) => {
      const { api, url, key, name, from } = models[role];
      const price = await live.prices(name, models[role]);
      const address = url ?? defaultUrl(api);
      return {
        ...{ role, name, api, url: address && withoutCredentials(address), hasKey: key !== undefined, from },
        price: price && (typeof price === "function" ? ("table" as const) : ("file" as const)),
        fallbacks: values[`${role}.fallback`] ?? [],
      };
    });
    const hasChoice = ROLE_NAMES.some((role) => saved[role]);
    const standing = !namesModels(settings) ? "alone" : saved.overrides ? "overriding" : "overridden";
    return { configured: true, items: await Promise.all(items), saved: hasChoice ? standing : undefined };
  }

  async function replace(read: string, saved: SavedModels): Promise<ModelView> {
    await store.transact(async (tx) => {
      if ((await readSavedText(tx.db, settings)) !== read)
        throw new Rejection("conflict", "Nothing was changed: the models were changed meanwhile. Try again.");
      await clearTroublesOf(tx, "setup");
      await retryAll(tx);
      await retryInboxes(tx, "The model has changed");
      tx.hint("models");
      tx.hint("steps");
      await writeSaved(tx, settings, saved);
    });
    await follow();
    return view();
  }

  return {
    view,

    async test(signal) {
      const { models } = await live.refresh();
      if (typeof models === "string") throw new Rejection("conflict", models);
      const all = ROLE_NAMES.flatMap((role) => {
        const fallbacks = (values[`${role}.fallback`] ?? []).map((name) => namedModel(models[role], name));
        return [models[role], ...fallbacks].map((model) => ({ ...model, role }));
      });
      const outcomes = await tryModels(all, signal);
      // An account may have been topped up since.
      if (outcomes.every(({ ok }) => ok)) await store.transact((tx) => clearTroublesOf(tx, "setup"));
      return outcomes;
    },

    async change(change, signal) {
      const { text, saved: before } = await live.refresh();
      const saved = afterChange(settings, before, change);
      const models = modelsInForce(settings, saved);
      if (typeof models === "string")
        throw new Rejection("invalid", "Give a key, or the URL of a server that needs none.");
      live.build(models);
      const changed = rolesOf(change).map((role) => ({
        ...models[role],
        role,
        advice: { ...models[role].advice, ...NO_ADVICE },
      }));
      const outcomes = await tryModels(changed, signal);
      const failed = outcomes.find(({ ok }) => !ok);
      if (failed) throw new Rejection("invalid", `${failed.detail}\nNothing was changed.`);
      signal.throwIfAborted();
      return { ...(await replace(text, saved)), warning: outcomes.find(({ warning }) => warning)?.warning };
    },

    async reset() {
      const { text } = await live.refresh();
      const models = modelsInForce(settings, {});
      if (typeof models === "string")
        throw new Rejection("conflict", "Nothing was changed: the brain's settings name no model to go back to.");
      live.build(models);
      return text ? replace(text, {}) : view();
    },
  };
}
