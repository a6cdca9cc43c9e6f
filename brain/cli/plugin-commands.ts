import type { Command } from "commander";
import { command, listing } from "./declare.ts";

const load = () => import("./commands/plugins.ts");
const ADD = "farhand plugin add https://github.com/anthropics/claude-plugins-official commit-commands";

export function addPluginCommands(program: Command): void {
  const plugin = command(program, "plugin", "Add skills, commands, presets and MCP servers.", ADD);
  command(
    plugin,
    "add <source> [name]",
    "Add or update a plugin, from a folder or a git URL.",
    "farhand plugin add ./my-plugin",
    ADD,
  )
    .option("--env <name>", "give its remote servers this variable's value", (name, names: string[] = []) => [
      ...names,
      name,
    ])
    .option("--dry-run", "only show what it would add")
    .option("-y, --yes", "don't ask")
    .action(async (source, name, options) => (await load()).add(source, name, options));
  listing(
    command(plugin, "list", "List the plugins, and those that Workers have proposed.", "farhand plugin list"),
  ).action(async (options) => (await load()).list(options));
  command(plugin, "show <name>", "Show what a plugin adds.", "farhand plugin show release-notes --files")
    .option("--files", "print all its files too")
    .action(async (name, options) => void (await (await load()).show(name, options)));
  command(
    plugin,
    "install <id>",
    "Review and install a plugin that a Worker has proposed.",
    "farhand plugin install plugin_4k2m9x",
  )
    .option("-y, --yes", "don't ask")
    .action(async (id, options) => (await load()).install(id, options));
  command(plugin, "remove <name>", "Remove a plugin, or a proposal.", "farhand plugin remove release-notes").action(
    async (name) => (await load()).remove(name),
  );
}
