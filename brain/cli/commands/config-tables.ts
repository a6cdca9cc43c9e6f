/** The rows of `farhand config` for presets, servers, sources, search and plugins. */
import { join } from "node:path";
import { connect } from "../../../clients/typescript/node-transport.ts";
import type { PluginView } from "../../../common/api/plugin-views.ts";
import { messageOf } from "../../../common/problem.ts";
import { rulesOf } from "../../connectors/settings.ts";
import type { findEndpoint } from "../../settings/endpoint.ts";
import type { Settings } from "../../settings/load.ts";
import { BUILT_IN_PRESETS } from "../../tasks/presets.ts";

const PATIENCE_MS = 3000;

interface ConfigRow {
  name: string;
  value: string;
  from: string;
}

/** A server's URL may hold a key, so only its origin is shown. */
export function tableRows({ home, tables: { presets, mcp, agents, search, sources } }: Settings): ConfigRow[] {
  const from = join(home, "farhand.toml");
  return [
    ...Object.entries({ ...BUILT_IN_PRESETS, ...presets }).map(([name, { description = "on" }]) => ({
      name: `presets.${name}`,
      value: description,
      from: Object.hasOwn(presets, name) ? from : "default",
    })),
    ...Object.entries(mcp).map(([name, { url }]) => ({ name: `mcp.${name}`, value: new URL(url).origin, from })),
    ...Object.entries(agents).map(([name, { url }]) => ({ name: `agents.${name}`, value: new URL(url).origin, from })),
    ...Object.entries({ ...search, ...(search && { url: new URL(search.url).origin }) }).flatMap(([key, value]) =>
      value === undefined ? [] : { name: `search.${key}`, value: String(value), from },
    ),
    ...[...rulesOf(sources).keys()].map((name) => ({ name: `sources.${name}`, value: "on", from })),
    ...(sources.a2a ? [{ name: "sources.a2a", value: "on", from }] : []),
  ];
}

/** Plugins are in the brain's database, so a running brain is asked for them. */
export async function pluginRows(endpoint: ReturnType<typeof findEndpoint>): Promise<ConfigRow[]> {
  if (endpoint.from.url === "default" || !endpoint.token) return [];
  try {
    return (await connect(endpoint, PATIENCE_MS).list<PluginView>("/v1/plugins")).flatMap(rowsOf);
  } catch (error) {
    console.error(`Plugins aren't listed. ${messageOf(error).split("\n")[0]}\n`);
    return [];
  }
}

function rowsOf(plugin: PluginView): ConfigRow[] {
  const { name, state, problem, source, commit, digest } = plugin;
  if (state === "proposed") return [];
  const from = `the plugin ${name}`;
  const version = commit ?? `files ${digest.slice(0, 12)}`;
  return [
    { name: `plugins.${name}`, value: problem ? "broken, and skipped" : version, from: source },
    ...(["skills", "commands", "presets"] as const).flatMap((kind) =>
      plugin[kind].map((part) => ({ name: `${kind}.${part.name}`, value: part.description.slice(0, 50), from })),
    ),
    ...plugin.remoteServers.map(({ name, url }) => ({ name: `mcp.${name}`, value: url, from })),
    ...plugin.machineServers.map(({ name, allowedOn }) => ({
      name: `mcp.${name}`,
      value: `allowed on ${allowedOn.join(", ") || "no machine"}`,
      from,
    })),
  ];
}
