/**
 * A plugin's server runs on a machine only if that machine's policy declares it, like any other server. The declared
 * command names the folder of one version of the plugin, so a changed plugin must be allowed again.
 */
import { shellWord } from "../../common/shell-word.ts";
import type { Contents } from "./contents.ts";
import { type Plugin, versionOf } from "./plugins.ts";

type MachineServer = Contents["machineServers"][number];

// biome-ignore lint/suspicious/noTemplateCurlyInString: the machine's shell expands it
const FOLDERS = "${TMPDIR:-/tmp}/plugins/";
const SET_ROOT = `export CLAUDE_PLUGIN_ROOT="${FOLDERS}`;

/** Where a task's commands find the plugin's files, for a shell to expand. */
export const folderOf = (plugin: Plugin) => FOLDERS + versionOf(plugin);

export const declaredLine = (plugin: Plugin, { line }: MachineServer) => `${SET_ROOT}${versionOf(plugin)}"; ${line}`;

/** The plugin version in a declared command, or undefined if the server doesn't come from a plugin. */
export const versionIn = (declared: string) =>
  declared.startsWith(SET_ROOT) ? declared.slice(SET_ROOT.length).split('"', 1)[0] : undefined;

export function allowLine(plugin: Plugin, server: MachineServer): string {
  const secrets = server.secrets.flatMap((name) => ["--secret", name]);
  return ["farhand-daemon", "mcp", "add", server.name, ...secrets, declaredLine(plugin, server)]
    .map(shellWord)
    .join(" ");
}
