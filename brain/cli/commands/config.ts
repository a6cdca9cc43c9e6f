import { printListing } from "../../../common/command-line.ts";
import { defaultUrl } from "../../models/defaults.ts";
import { DEFINITIONS, type Definition, formatAddress, type SettingName } from "../../settings/definitions.ts";
import { findEndpoint } from "../../settings/endpoint.ts";
import { loadSettings } from "../../settings/load.ts";
import { modelsInForce, SAVED, withoutCredentials } from "../../settings/models-in-force.ts";
import { parseSaved, readModelFile } from "../../settings/saved-model.ts";
import { ROLE_NAMES } from "../../store/tables.ts";
import { pluginRows, tableRows } from "./config-tables.ts";

interface Shown {
  value: string | undefined;
  from: string | undefined;
}

export async function config({ json }: { json?: boolean }): Promise<void> {
  const settings = loadSettings();
  const { home, values, origins } = settings;
  const endpoint = findEndpoint(settings);
  const { url, token, from } = endpoint;
  const models = modelsInForce(settings, values.database_url ? {} : parseSaved(readModelFile(home), settings));

  // The effective values of settings that are derived when they aren't set.
  const derived: Partial<Record<SettingName, Shown>> = {
    url: { value: url, from: from.url },
    token: { value: token, from: from.token },
  };
  for (const role of ROLE_NAMES) {
    if (typeof models === "string") break;
    const { name, api, url, key, keyVariable, from: places } = models[role];
    derived[`${role}.model`] = { value: name, from: "default" };
    derived[`${role}.api`] = { value: api, from: origins["model.api"] ?? keyVariable ?? "default" };
    derived[`${role}.url`] = { value: url ?? defaultUrl(api), from: url ? origins["model.url"] : "default" };
    derived[`${role}.key`] = { value: key, from: keyVariable ?? origins["model.key"] };
    for (const [part, setting] of Object.entries({ name: "model", api: "api", url: "url", key: "key" } as const)) {
      const shown = derived[`${role}.${setting}`];
      if (shown && places[part as keyof typeof places] === SAVED) shown.from = SAVED;
    }
  }

  const items = (Object.keys(DEFINITIONS) as SettingName[]).map((name) => {
    const { secret }: Definition<unknown> = DEFINITIONS[name];
    const set = derived[name]?.from === SAVED ? undefined : values[name];
    const { value, from } =
      set === undefined
        ? (derived[name] ?? {})
        : { value: typeof set === "object" && "port" in set ? formatAddress(set) : String(set), from: origins[name] };
    if (value === undefined) return { name, value: null, from: null };
    return { name, value: secret ? "(hidden)" : withoutCredentials(value), from: from ?? null };
  });
  printListing(
    [
      { name: "home", value: home, from: process.env.FARHAND_HOME ? "FARHAND_HOME" : "default" },
      ...items,
      ...tableRows(settings),
      ...(await pluginRows(endpoint)),
    ],
    {
      json,
      empty: "",
      columns: { SETTING: ({ name }) => name, VALUE: ({ value }) => value ?? "-", FROM: ({ from }) => from ?? "" },
    },
  );
  if (values.database_url)
    console.error("\nA saved choice of models is in the database. `farhand model` shows what is in force.");
  else if (typeof models === "string") console.error(`\n${models}`);
}
