import type { Command } from "commander";
import { example } from "../../common/command-line.ts";

const load = () => import("./mcp.ts");
const ADD = 'farhand-daemon mcp add tracker --secret TRACKER_TOKEN "npx -y @example/tracker-mcp"';

export function addMcpCommands(program: Command): void {
  const mcp = program
    .command("mcp")
    .description("Choose the MCP servers that Workers may run on this machine.")
    .addHelpText("after", example(ADD));

  mcp
    .command("add")
    .description("Allow a server, in place of any of that name.")
    .argument("<name>")
    .argument("<command>", "the shell line that starts it, in quotes")
    .option("--secret <name>", "a secret that it gets", (name, names: string[] = []) => [...names, name])
    .addHelpText("after", example(ADD))
    .action(async (name, command, options) => (await load()).addMcpServer(name, command, options));

  mcp
    .command("remove")
    .description("Stop allowing a server.")
    .argument("<name>")
    .addHelpText("after", example("farhand-daemon mcp remove tracker"))
    .action(async (name) => (await load()).removeMcpServer(name));
}
