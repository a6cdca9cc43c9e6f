/** A plugin as the owner is shown it. */
import type { PluginView } from "../../common/api/plugin-views.ts";
import { type PluginFiles, sortedFiles } from "../../common/plugin-archive.ts";
import { exactLine } from "../../common/visible.ts";
import { infoOf, listMachines } from "../machines/machines.ts";
import type { Db } from "../store/store.ts";
import { allowLine, declaredLine } from "./machine-servers.ts";
import { installedPlugins, type Plugin } from "./plugins.ts";

const HIDDEN = "(hidden)";
const DAMAGED = "What is stored of it can't be read. Add it again, or remove it.";

/**
 * `configured` holds the remote servers of farhand.toml. They take precedence over a plugin's server of the same name.
 */
export async function pluginViews(db: Db, plugins: Plugin[], configured: { has(name: string): boolean }) {
  const machines = (await listMachines(db)).map((machine) => ({ name: machine.name, ...infoOf(machine) }));
  const installed = await installedPlugins(db);
  function rivalOf(plugin: Plugin, server: string): string | undefined {
    if (configured.has(server)) return "farhand.toml";
    const earlier = installed.filter(({ name }) => name < plugin.name);
    return earlier.find(({ contents }) => contents.remoteServers.some(({ name }) => name === server))?.name;
  }

  return plugins.map((plugin): PluginView => {
    const { id, name, source, commitId, digest, isProposed, contents } = plugin;
    const { skills = [], agents = [], remoteServers = [], machineServers = [], unused = [] } = contents ?? {};
    const parts = (all: PluginView["skills"]) =>
      all.map(({ name, description }) => ({ name: name.replace(/:command$/, ""), description }));
    return {
      ...{ id, name, source, digest, commit: commitId ?? undefined, description: contents?.description ?? "" },
      ...(contents ? { state: isProposed ? "proposed" : "installed" } : { state: "broken", problem: DAMAGED }),
      skills: parts(skills.filter(({ isCommand }) => !isCommand)),
      commands: parts(skills.filter(({ isCommand }) => isCommand)),
      presets: parts(agents),
      remoteServers: remoteServers.flatMap(({ name, shownUrl }) =>
        rivalOf(plugin, name) ? [] : { name, url: shownUrl },
      ),
      machineServers: machineServers.map((server) => ({
        name: server.name,
        command: server.line,
        allow: allowLine(plugin, server),
        allowedOn: machines
          .filter(({ mcpServers }) => mcpServers.some(({ command }) => command === declaredLine(plugin, server)))
          .map(({ name }) => name),
      })),
      unused: [
        ...unused,
        ...remoteServers.flatMap(({ name }) => {
          const rival = rivalOf(plugin, name);
          return rival ? `The MCP server ${name}: ${rival} has one of that name.` : [];
        }),
      ],
    };
  });
}

/** Hides the servers' commands and URLs, because the plugin's author or the owner may have put a key in one. */
export const withoutServersLines = (view: PluginView): PluginView => ({
  ...view,
  remoteServers: view.remoteServers.map(({ name }) => ({ name, url: HIDDEN })),
  machineServers: view.machineServers.map(({ name, allowedOn }) => ({
    name,
    command: HIDDEN,
    allow: HIDDEN,
    allowedOn,
  })),
});

export const isText = (bytes: Buffer) => !bytes.includes(0) && Buffer.from(bytes.toString()).equals(bytes);

/** Every file in full, to read before installing. Each line is prefixed, so that none can be mistaken for a heading. */
export function filesAsText(files: PluginFiles): string {
  const sections = sortedFiles(files).map(([path, { bytes, isExecutable }]) => {
    const lines = isText(bytes)
      ? bytes.toString().trimEnd().split(/\r?\n/)
      : [`(${bytes.length} bytes that aren't text)`];
    const shown = lines.map((line) => `| ${exactLine(line.replaceAll("\t", "    "))}`);
    return [`${exactLine(path)}${isExecutable ? " (executable)" : ""}`, ...shown].join("\n");
  });
  return sections.join("\n\n");
}
