import { type Command, Help } from "commander";

const GROUPS = {
  "Get work done:": ["ask", "chat", "acp", "tasks", "task", "forward", "files", "file", "dashboard"],
  "Answer a request for approval:": ["approvals", "approve", "deny"],
  "Run a command yourself:": ["run", "shell", "jobs", "job"],
  "Set up:": [
    "up",
    "machines",
    "machine",
    "browsers",
    "login",
    "token",
    "model",
    "time-zone",
    "config",
    "sources",
    "source",
    "mcp",
    "plugin",
  ],
  "See what it remembers, did and spent:": ["notes", "note", "search", "usage", "session", "triggers"],
  "Keep a brain running:": ["brain", "watchdog", "incidents", "proposals", "proposal", "backup", "restore", "migrate"],
};
const OTHERS = "More:";

/** Lists the commands in `--help` by what they are for, the everyday ones first. Call it once all are declared. */
export function groupHelp(program: Command): void {
  const order = Object.values(GROUPS).flat();
  const rank = (command: Command) => (order.includes(command.name()) ? order.indexOf(command.name()) : order.length);
  for (const command of program.commands)
    command.helpGroup(Object.entries(GROUPS).find(([, names]) => names.includes(command.name()))?.[0] ?? OTHERS);
  const plain = new Help();
  program
    .commandsGroup(OTHERS)
    .helpCommand("help [command]", "Show a command's options and an example.")
    .configureHelp({
      visibleCommands: (parent) => plain.visibleCommands(parent).toSorted((a, b) => rank(a) - rank(b)),
      groupItems: (_declared, visible, groupOf) => plain.groupItems(visible, visible, groupOf),
    });
}
