import { createInterface } from "node:readline/promises";
import type { PluginFilesView, PluginView } from "../../../common/api/plugin-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { packFiles } from "../../../common/plugin-archive.ts";
import { Problem } from "../../../common/problem.ts";
import { exactLine, visibleLine } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { fetchPlugin } from "../plugins/source.ts";

const MAX_DESCRIPTION_LENGTH = 90;

const pathOf = (name: string) => `/v1/plugins/${encodeURIComponent(name)}`;

interface AddOptions {
  env?: string[];
  yes?: boolean;
  dryRun?: boolean;
}

export async function add(given: string, wanted: string | undefined, { env = [], yes, dryRun }: AddOptions) {
  const client = findBrain();
  const variables = Object.fromEntries(env.map((name) => [name, variableValue(name)]));
  const { files, leftOut, ...about } = await fetchPlugin(given, wanted);
  const upload = { ...about, variables, archive: (await packFiles(files)).toString("base64") };
  const plugin = await client.post<PluginView>("/v1/plugins/check", upload);
  printPlugin({ ...plugin, unused: [...plugin.unused, ...leftOut] });
  const old = (await client.list<PluginView>("/v1/plugins")).find(
    ({ name, state }) => name === plugin.name && state !== "proposed",
  );
  if (old) console.log(visibleLine(`It replaces the ${old.name} from ${originOf(old)}.`));
  if (dryRun) return;
  if (!yes) await confirm(`Add ${plugin.name}?`);
  await client.post("/v1/plugins", upload);
  console.log(`Added ${plugin.name}. It is in force now.`);
}

function variableValue(name: string): string {
  const value = process.env[name]?.trim();
  if (value) return value;
  throw new Problem(
    `The variable ${name.split("=")[0]} is empty.`,
    "--env takes a variable's name. Set it in this shell first.",
  );
}

/** Asks only at a terminal. */
async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY) return;
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await lines.question(`${question} [y/N] `).catch(() => "");
  lines.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Problem("Nothing was changed.");
}

export const originOf = ({ source, commit }: PluginView) => (commit ? `${source} at ${commit}` : source);

function printPlugin(plugin: PluginView): void {
  const described = (prefix: string, parts: PluginView["skills"]) =>
    parts.map(({ name, description }) => {
      const cut = description.length > MAX_DESCRIPTION_LENGTH ? "…" : "";
      return `${prefix}${name}: ${description.slice(0, MAX_DESCRIPTION_LENGTH)}${cut}`;
    });
  const sections = {
    "Skills:": described("", plugin.skills),
    "Commands:": described("/", plugin.commands),
    "Presets:": described("", plugin.presets),
    "MCP servers that the brain calls:": plugin.remoteServers.map(({ name, url }) => `${name}: ${url}`),
    "MCP servers that run on a machine, once you allow them there:": plugin.machineServers.flatMap((server) => [
      `${server.name}: ${server.command}`,
      server.allowedOn.length > 0 ? `  allowed on ${server.allowedOn.join(", ")}` : "  not allowed on any machine",
      `  to allow it, type there: ${server.allow}`,
    ]),
    "Farhand can't use:": [...plugin.unused, ...(plugin.problem ? [plugin.problem] : [])],
  };
  console.log(visibleLine(`${plugin.name}, from ${originOf(plugin)}`));
  if (plugin.description) console.log(visibleLine(plugin.description));
  for (const [title, lines] of Object.entries(sections))
    if (lines.length > 0) console.log(["", title, ...lines.map((line) => `  ${exactLine(line)}`)].join("\n"));
  console.log("");
}

export async function list({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<PluginView>("/v1/plugins"), {
    json,
    empty: "There are no plugins. Add one with `farhand plugin add SOURCE`.",
    columns: {
      NAME: ({ name }) => name,
      STATE: ({ state, id }) => (state === "proposed" ? `proposed as ${id}` : state),
      ADDS: ({ skills, commands, presets, remoteServers, machineServers, problem }) =>
        problem ??
        Object.entries({
          skill: skills,
          command: commands,
          preset: presets,
          server: [...remoteServers, ...machineServers],
        })
          .flatMap(([kind, { length }]) => (length > 0 ? `${length} ${kind}${length > 1 ? "s" : ""}` : []))
          .join(", "),
      FROM: ({ source, commit }) => (commit ? `${source} at ${commit.slice(0, 12)}` : source),
    },
  });
}

/** A proposal is always shown with its files. */
export async function show(name: string, { files = false } = {}): Promise<PluginView> {
  const client = findBrain();
  const all = await client.list<PluginView>("/v1/plugins");
  const plugin = all.find(({ id }) => id === name) ?? all.find((one) => one.name === name);
  if (!plugin) throw new Problem(`There is no plugin "${name}".`, "`farhand plugin list` shows them.");
  if (files || plugin.state === "proposed")
    console.log(`${(await client.get<PluginFilesView>(`${pathOf(plugin.id)}/files`)).text}\n`);
  printPlugin(plugin);
  return plugin;
}

export async function install(id: string, { yes = false } = {}): Promise<void> {
  const { name } = await show(id);
  if (!id.startsWith("plugin_")) throw new Problem("Give the proposal's id, as `farhand plugin list` shows it.");
  if (!yes) await confirm(`Install ${name}?`);
  await findBrain().post(`${pathOf(id)}/install`);
  console.log(`Installed ${name}. It is in force now.`);
}

export async function remove(name: string): Promise<void> {
  const plugin = await findBrain().delete<PluginView>(pathOf(name));
  console.log(`Removed ${plugin.state === "proposed" ? "the proposal of " : ""}${plugin.name}.`);
}
