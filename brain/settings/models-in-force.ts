/**
 * Resolves each role's model from the settings and the owner's saved choice, and records where each part came from. The
 * newer of the two wins: a choice overrides the settings that it was made under, until the brain starts with different
 * settings.
 */
import { createHash } from "node:crypto";
import { type Advice, setAdvice } from "../models/advice.ts";
import type { ModelChoice } from "../models/choice.ts";
import { ROLE_NAMES, type RoleName } from "../store/tables.ts";
import type { SettingName, Values } from "./definitions.ts";
import { placeOf, type Settings } from "./load.ts";
import { type ChosenModel, chooseModels } from "./models.ts";
import type { SavedModels } from "./saved-model.ts";

export const SAVED = "the saved choice";

type Part = "api" | "url" | "key" | "name";

/** `from` names a variable, a line of a file or the saved choice, and is undefined for a default. */
type Traced = ChosenModel & { from: Record<Part, string | undefined> };
export type Models = Record<RoleName, Traced & { advice: Advice }>;

export const isSameProvider = (a: Pick<ChosenModel, "api" | "url">, b: Pick<ChosenModel, "api" | "url">) =>
  a.api === b.api && a.url === b.url;

const hasOwnProvider = (values: Values, role: RoleName) => Boolean(values[`${role}.api`] ?? values[`${role}.url`]);

export const namesModels = ({ values }: Settings) => typeof chooseModels(values) !== "string";

const digest = (value: unknown) => createHash("sha256").update(JSON.stringify(value)).digest("hex");

/**
 * Two digests with a space between them, one of the models and one of their keys. Default model names are left out,
 * because an upgrade may change them.
 */
export function digestOfModels({ values }: Settings): string {
  const models = chooseModels(values);
  if (typeof models === "string") return "none";
  const named = ROLE_NAMES.map((role) => [models[role].api, models[role].url, values[`${role}.model`]]);
  return `${digest(named)} ${digest(ROLE_NAMES.map((role) => models[role].key))}`;
}

/**
 * What remains of a choice once the settings have been edited, or undefined if they haven't. A new key in the settings
 * replaces only a key that was saved for the same provider, so rotating it keeps the chosen models.
 */
export function underNewSettings(settings: Settings, { overrides, ...choices }: SavedModels): SavedModels | undefined {
  const now = digestOfModels(settings);
  if (!overrides || !namesModels(settings) || overrides === now) return undefined;
  if (overrides.split(" ")[0] !== now.split(" ")[0]) return choices;
  const kept: SavedModels = { overrides: now };
  for (const role of ROLE_NAMES) {
    const choice = choices[role];
    if (choice?.api) kept[role] = choice;
    else if (choice?.name) kept[role] = { name: choice.name };
  }
  return kept;
}

export const savedInForce = (settings: Settings, saved: SavedModels): SavedModels =>
  saved.overrides || !namesModels(settings) ? saved : {};

/** A model for each role, or else a message that says how to configure one. */
export function modelsInForce(settings: Settings, given: SavedModels): Models | string {
  const { values } = settings;
  const saved = savedInForce(settings, given);
  const set = chooseModels(values);
  const amended = (role: RoleName, choice: ModelChoice | undefined) =>
    amend(values, role, typeof set === "string" ? set : traceSettings(settings, role, set[role]), choice);
  const followed = hasOwnProvider(values, "watchdog") ? undefined : saved.router;
  const keepsName = values["watchdog.model"] && !followed?.api;
  const router = amended("router", saved.router);
  const worker = amended("worker", saved.worker);
  const following = amended("watchdog", keepsName ? { ...followed, name: undefined } : followed);
  const watchdog = amend(values, "watchdog", following, saved.watchdog);
  if (typeof router === "string") return withOtherWay(router);
  if (typeof worker === "string") return withOtherWay(worker);
  if (typeof watchdog === "string") return withOtherWay(watchdog);
  const isShared = isSameProvider(router, worker) && router.key === worker.key && router.key === watchdog.key;
  const advised = (role: RoleName, model: Traced) => ({ ...model, advice: adviceFor(settings, role, model, isShared) });
  return {
    router: advised("router", router),
    worker: advised("worker", worker),
    watchdog: advised("watchdog", watchdog),
  };
}

const withOtherWay = (problem: string) =>
  `${problem} Or choose one now, with \`farhand model set\` or in the dashboard.`;

function amend(values: Values, role: RoleName, model: Traced | string, choice: ModelChoice = {}): Traced | string {
  const { api, key, name } = choice;
  const base = api ? savedProvider(values, role, choice) : model;
  if (typeof base === "string") return base;
  return {
    ...base,
    ...(key && { key }),
    ...(name && { name }),
    from: { ...base.from, ...(key && { key: SAVED }), ...(name && { name: SAVED }) },
  };
}

/**
 * The provider of a saved choice. It shares no key, URL or name with the settings. The provider's key variable is used
 * only at the provider's own URL.
 */
function savedProvider(values: Values, role: RoleName, { api, key, url }: ModelChoice): Traced | string {
  const others = Object.entries(values).filter(([setting]) => !/\.(api|key|url|model)$/.test(setting));
  const chosen = { "model.api": api, "model.key": key, "model.url": url?.replace(/\/+$/, "") };
  const models = chooseModels({ ...(Object.fromEntries(others) as Values), ...chosen }, url ? {} : process.env);
  if (typeof models === "string") return models;
  return { ...models[role], from: { api: SAVED, url: url && SAVED, key: models[role].keyVariable, name: undefined } };
}

/** The sections of the settings that supply a role's `api`, `url` and `key`, in order of precedence. */
function sectionsOf(values: Values, role: RoleName): (RoleName | "model")[] {
  if (hasOwnProvider(values, role)) return [role];
  return [role, ...(role === "watchdog" ? sectionsOf(values, "router") : (["model"] as const))];
}

function traceSettings(settings: Settings, role: RoleName, model: ChosenModel): Traced {
  const { values } = settings;
  const firstWith = (value: string | undefined, names: SettingName[]) => {
    const name = names.find((name) => value !== undefined && values[name] === value);
    return name && placeOf(settings, name);
  };
  const from = (part: Exclude<Part, "name">) =>
    firstWith(
      model[part],
      sectionsOf(values, role).map((section) => `${section}.${part}` as const),
    );
  const name = firstWith(model.name, [`${role}.model`, "router.model", "worker.model"]);
  const key =
    model.keyVariable && model.key === process.env[model.keyVariable]?.trim() ? model.keyVariable : from("key");
  return { ...model, from: { api: from("api") ?? model.keyVariable, url: from("url"), key, name } };
}

function adviceFor(settings: Settings, role: RoleName, { from }: Traced, isShared: boolean): Advice {
  const section = sectionsOf(settings.values, role).at(-1) ?? "model";
  const forRole = ` --role ${role}`;
  function advise(part: Part, unset: SettingName, command: string): string {
    // With a saved provider, the settings have no effect even on the parts that the choice left out. A guessed API is
    // traced to its key's variable, but the owner can't name another API there.
    const given = part === "api" ? undefined : from[part];
    const place = given ?? (from.api === SAVED ? SAVED : placeOf(settings, unset));
    if (place !== SAVED) return setAdvice(place, command);
    return `Change the saved choice with \`${command}\`, or under Settings in the dashboard.`;
  }
  const setProvider = `farhand model set --api API --url URL${isShared ? "" : forRole}`;
  return {
    api: advise("api", `${section}.api`, setProvider),
    key: advise("key", `${section}.key`, `farhand model key${isShared ? "" : forRole}`),
    url: advise("url", `${section}.url`, setProvider),
    name: advise("name", `${role}.model`, `farhand model set NAME${forRole}`),
    otherName: `Correct ${settings.values[`${role}.fallback`] ? `${placeOf(settings, `${role}.fallback`)}, or ` : ""}the preset or fork that names it.`,
    maxOutput: setAdvice(placeOf(settings, "model.max_output")),
  };
}

/** A URL can carry a key before its host or in its query. */
export const withoutCredentials = (value: string) =>
  value.replace(/^(https?:\/\/)[^/]*@/, "$1(hidden)@").replace(/^(https?:[^?]*)\?.*/, "$1?(hidden)");
