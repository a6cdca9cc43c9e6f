import { isLoopback } from "../../common/loopback.ts";
import { adviceOf, setAdvice } from "../models/advice.ts";
import { DEFAULT_MODELS, DEFAULT_URLS } from "../models/defaults.ts";
import { type BuiltInApi, isPackage, MODEL_APIS, type ModelSettings } from "../models/model.ts";
import { Rejection } from "../store/rejection.ts";
import type { RoleName } from "../store/tables.ts";
import { secretOf, type Values } from "./definitions.ts";
import { parseSetting } from "./load.ts";

/** In the order that they are tried when no API is named. */
export const PROVIDER_KEYS: [BuiltInApi, string][] = [
  ["deepseek", "DEEPSEEK_API_KEY"],
  ["anthropic", "ANTHROPIC_API_KEY"],
  ["openai", "OPENAI_API_KEY"],
  ["responses", "OPENAI_API_KEY"],
  ["google", "GEMINI_API_KEY"],
  ["openrouter", "OPENROUTER_API_KEY"],
];

const RESTART = "where the brain runs, and start it again.";

export interface ChosenModel extends ModelSettings {
  /** The provider's own variable, if the key came from there. */
  keyVariable: string | undefined;
}

/** A model for each role, or else a message that says what to set. */
export function chooseModels(
  values: Values,
  env: NodeJS.ProcessEnv = process.env,
): Record<RoleName, ChosenModel> | string {
  const router = chooseModel("router", values, env);
  const worker = chooseModel("worker", values, env);
  if (typeof router === "string") return router;
  if (typeof worker === "string") return worker;
  // Unless it has a provider of its own, the Watchdog shares the Router's.
  const watchdog =
    values["watchdog.api"] || values["watchdog.url"]
      ? chooseModel("watchdog", values, env)
      : { ...router, name: values["watchdog.model"] ?? router.name, key: values["watchdog.key"] ?? router.key };
  return typeof watchdog === "string" ? watchdog : { router, worker, watchdog };
}

/** A provider's own variable may be set for other programs, so its key never goes to a third party's server. */
function mayHaveKey(url: string | undefined, api: BuiltInApi): boolean {
  if (!url) return true;
  const { origin, hostname } = new URL(url);
  return origin === new URL(DEFAULT_URLS[api]).origin || isLoopback(hostname);
}

/** A Gemini or OpenRouter key says nothing about another server, which most likely speaks chat completions. */
function suitsUrl(url: string | undefined, api: BuiltInApi): boolean {
  if (!url || (api !== "google" && api !== "openrouter")) return true;
  const { origin, pathname } = new URL(url);
  return origin === new URL(DEFAULT_URLS[api]).origin && !pathname.includes("/openai");
}

function chooseModel(role: RoleName, values: Values, env: NodeJS.ProcessEnv): ChosenModel | string {
  // A role with a provider of its own shares nothing with the common one, so no key goes to the wrong host.
  const own = values[`${role}.api`] !== undefined || values[`${role}.url`] !== undefined;
  const section = own ? role : "model";
  const url = values[`${section}.url`];
  const givenKey = values[`${role}.key`] ?? values[`${section}.key`];
  const usable = givenKey ? [] : PROVIDER_KEYS.filter(([owner, variable]) => env[variable] && mayHaveKey(url, owner));
  const guessed = own ? undefined : usable.find(([owner]) => suitsUrl(url, owner))?.[0];
  const api = values[`${section}.api`] ?? guessed ?? (url ? "openai" : undefined);
  if (!api) {
    return givenKey
      ? `No model is configured: the key doesn't say whose it is. Set FARHAND_MODEL_API to one of ${MODEL_APIS.join(", ")} ${RESTART}`
      : "No model is configured. Set DEEPSEEK_API_KEY, ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or " +
          `OPENROUTER_API_KEY (or, for another server, FARHAND_MODEL_URL, FARHAND_MODEL_KEY and FARHAND_WORKER_MODEL) ${RESTART}`;
  }

  const variable = PROVIDER_KEYS.find(([owner]) => owner === api)?.[1] ?? "";
  const keyVariable = !(own && url) && usable.some(([owner]) => owner === api) ? variable : undefined;
  const key = keyVariable ? parseSetting(secretOf(keyVariable), env[keyVariable], keyVariable) : givenKey;
  // A package finds its own credentials, such as MISTRAL_API_KEY or AWS_ACCESS_KEY_ID.
  if (!key && !url && !isPackage(api))
    return `No model is configured: ${api} needs a key. Set ${variable} or FARHAND_${section.toUpperCase()}_KEY ${RESTART}`;

  // Someone who names one model for a server of their own has, most likely, only that one.
  const sibling =
    (url || isPackage(api)) && !own ? values[role === "router" ? "worker.model" : "router.model"] : undefined;
  const usual = isPackage(api) ? undefined : DEFAULT_MODELS[api][role === "worker" ? role : "router"];
  const name = values[`${role}.model`] ?? sibling ?? usual;
  if (!name)
    return `No model is configured: ${api} has no default model. Set FARHAND_${own ? role.toUpperCase() : "WORKER"}_MODEL ${RESTART}`;
  return {
    api,
    url,
    key,
    keyVariable,
    name,
    idleMs: values["model.idle_seconds"] * 1000,
    maxOutputTokens: values["model.max_output"],
  };
}

/**
 * "NAME" is another model of the role's own provider. "API:NAME" is one at that provider, with that provider's variable
 * as its key. An installed package may stand for the API.
 */
export function namedModel(role: ModelSettings, given: string, env: NodeJS.ProcessEnv = process.env): ModelSettings {
  const { otherName } = adviceOf(role);
  const own = { ...role, advice: { ...adviceOf(role), name: otherName } };
  const elsewhere = (key: string) => ({ ...own, url: undefined, advice: { ...own.advice, key, url: otherName } });
  const [, prefix = "", rest = ""] = /^((?:npm:)?[^:]+):(.+)$/.exec(given) ?? [];
  if (isPackage(prefix)) {
    return prefix === own.api
      ? { ...own, name: rest }
      : { ...elsewhere(setAdvice(`the variables that ${prefix} reads`)), api: prefix, name: rest, key: undefined };
  }
  const [api, variable] = PROVIDER_KEYS.find(([api]) => given.startsWith(`${api}:`)) ?? [];
  if (!api || !variable) return { ...own, name: given };
  const name = given.slice(api.length + 1);
  if (api === own.api && !own.url) return { ...own, name };
  if (!env[variable])
    throw new Rejection("invalid", `The model ${given} needs ${variable} in the brain's environment.`);
  return {
    ...elsewhere(setAdvice(variable)),
    api,
    name,
    key: parseSetting(secretOf(variable), env[variable], variable),
  };
}
