/** What is saved after the owner changes a model or a key. */
import type { ModelChange, ModelChoice } from "../models/choice.ts";
import { isPackage } from "../models/model.ts";
import { Rejection } from "../store/rejection.ts";
import type { RoleName } from "../store/tables.ts";
import type { Settings } from "./load.ts";
import type { ChosenModel } from "./models.ts";
import { digestOfModels, isSameProvider, modelsInForce, savedInForce } from "./models-in-force.ts";
import type { SavedModels } from "./saved-model.ts";

export const rolesOf = ({ role }: ModelChange): RoleName[] => (role ? [role] : ["router", "worker"]);

export function afterChange(settings: Settings, before: SavedModels, change: ModelChange): SavedModels {
  const { role, api, url, key, name } = change;
  const models = modelsInForce(settings, before);
  const namesProvider = Boolean(api ?? url);
  if (!namesProvider && !key && !name) throw new Rejection("invalid", "Give a model's name, a key, an API or a URL.");
  if (typeof models === "string" && (role || !namesProvider))
    throw new Rejection("invalid", "There is no model yet. First name an API or a URL, for every role.");
  if (typeof models !== "string" && !role && !namesProvider && !isSameProvider(models.router, models.worker))
    throw new Rejection("invalid", "The Router and Workers use different providers. Say which role this is for.");

  const after: SavedModels = { ...savedInForce(settings, before), overrides: digestOfModels(settings) };
  for (const target of rolesOf(change)) {
    const current = typeof models === "string" ? undefined : models[target];
    const provider = newProvider(current, change);
    after[target] = { ...(provider ?? after[target]), ...(key && { key }), ...(name && { name }) };
    // The Watchdog's own key or name was for the provider that the Router is leaving.
    if (provider && target === "router" && !after.watchdog?.api) delete after.watchdog;
  }
  return after;
}

/**
 * The provider that a change names, or undefined if it stays the same. The result has no key, so that the old key never
 * goes to a different server.
 */
function newProvider(current: ChosenModel | undefined, change: ModelChange): ModelChoice | undefined {
  const url = change.url?.replace(/\/+$/, "");
  if (!change.api && (!url || url === current?.url)) return undefined;
  const api = change.api ?? (current?.url && !isPackage(current.api) ? current.api : "openai");
  if (current && isSameProvider(current, { api, url })) return undefined;
  const hasOnlyMoved = url && current?.url && current.api === api;
  return { api, ...(url && { url }), ...(hasOnlyMoved && { name: current.name }) };
}
