import type { Command } from "commander";
import { Problem } from "../../common/problem.ts";
import { command, listing } from "./declare.ts";

const signIns = () => import("./commands/mcp-sign-in.ts");

export function addMcpCommands(program: Command): void {
  const mcp = command(
    program,
    "mcp",
    "Sign in to remote MCP servers. Alone, serve Farhand to another agent on standard input and output.",
    "farhand mcp",
    "farhand mcp login docs",
  )
    .allowExcessArguments()
    .action(async (_options, { args: [unknown] }: Command) => {
      if (unknown) throw new Problem(`There is no command "mcp ${unknown}".`, "Use list, login or logout.");
      (await import("./commands/mcp.ts")).mcp();
    });
  listing(
    command(mcp, "list", "List the remote servers, and whether each is signed in to.", "farhand mcp list"),
  ).action(async (options) => (await signIns()).list(options));
  command(mcp, "login <name>", "Sign in to a remote server, in any browser.", "farhand mcp login docs").action(
    async (name) => (await signIns()).login(name),
  );
  command(mcp, "logout <name>", "Forget and revoke a remote server's tokens.", "farhand mcp logout docs").action(
    async (name) => (await signIns()).logout(name),
  );
}
