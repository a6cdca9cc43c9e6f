/**
 * The agent, built from the owner's latest choice of models. Every step checks that choice, so a change needs no
 * restart.
 */
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import type { Agent } from "../api/http/route.ts";
import type { RemoteServers } from "../calls/results/errands.ts";
import type { Role, RoleOf } from "../loop/role.ts";
import { isPackage, ModelFailure } from "../models/model.ts";
import { openPrices } from "../models/prices.ts";
import { brainFiles } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { namedModel } from "../settings/models.ts";
import { type Models, modelsInForce } from "../settings/models-in-force.ts";
import { parseSaved, readSavedText } from "../settings/saved-model.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Store } from "../store/store.ts";
import { createAgent } from "./agent.ts";

export type LiveAgent = Awaited<ReturnType<typeof openLiveAgent>>;

export async function openLiveAgent(store: Store, settings: Settings, remote: RemoteServers) {
  const prices = openPrices(brainFiles(settings.home).prices);
  /** Throws if a fallback or a preset can't work beside these models. */
  const build = (models: Models): Agent => createAgent(store, settings, models, remote, prices);

  function load(text: string) {
    const saved = parseSaved(text, settings);
    const models = modelsInForce(settings, saved);
    if (typeof models === "string") return { text, saved, models, agent: models };
    const { router, worker } = models;
    log.info("Models", { router: `${router.api}/${router.name}`, worker: `${worker.api}/${worker.name}` });
    return { text, saved, models, agent: build(models) };
  }
  let state = load(await readSavedText(store.db, settings));

  /** Reloads the saved choice if it has changed. If it is damaged, the last good models stay in use. */
  async function refresh(db: Db = store.db) {
    const text = await readSavedText(db, settings);
    if (text === state.text) return state;
    try {
      const loaded = load(text);
      if (typeof loaded.agent === "string") throw new Problem(loaded.agent);
      state = loaded;
    } catch (error) {
      log.warn("The saved choice of models can't be used, so nothing changes", { cause: messageOf(error) });
      state = { ...state, text };
    }
    return state;
  }

  const roleOf: RoleOf = async (db, session) => {
    const { agent } = await refresh(db);
    if (typeof agent === "string") throw new Problem(agent);
    const role = await agent.roleOf(db, session);
    // If a call fails on a key that has just been replaced, retry with the new key. Otherwise the session would wait
    // for minutes.
    const call = (...request: Parameters<Role["model"]>): ReturnType<Role["model"]> =>
      role.model(...request).catch(async (error) => {
        const isOutdated =
          error instanceof ModelFailure && error.fault === "setup" && (await refresh()).agent !== agent;
        if (!isOutdated) throw error;
        return (await roleOf(store.db, session)).model(...request);
      });
    return { ...role, model: Object.assign(call, role.model) };
  };

  return {
    prices,
    build,
    refresh,
    roleOf,
    /** The current agent. If no model is configured, a message that says what to do. */
    current(): Agent | string {
      const { agent, models } = state;
      if (typeof agent === "string" || typeof models === "string") return agent;
      return {
        roleOf,
        checkModel(role, name) {
          const { api } = namedModel(models[role], name);
          if (isPackage(api) && api !== models[role].api)
            throw new Rejection(
              "forbidden",
              "A provider's package is code, so only the brain's settings may name one.",
            );
        },
      };
    },
  };
}
