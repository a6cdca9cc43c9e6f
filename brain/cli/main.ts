#!/usr/bin/env node
import { Command, Option } from "commander";
import { TOKEN_SCOPES } from "../../common/api/states.ts";
import { example, runCommandLine } from "../../common/command-line.ts";
import { RELEASE } from "../../common/versions.ts";
import { command, listing } from "./declare.ts";
import { groupHelp } from "./help-groups.ts";
import { addMcpCommands } from "./mcp-commands.ts";
import { addPluginCommands } from "./plugin-commands.ts";
import { sendFetchThroughProxy } from "./proxy.ts";
import { addRecordCommands } from "./record-commands.ts";
import { addSetupCommands } from "./setup-commands.ts";
import { addWatchdogCommands } from "./watchdog-commands.ts";
import { addWorkCommands } from "./work-commands.ts";

// Each command loads its own code, so that a client starts without the server's.
const program = new Command("farhand")
  .description("One always-on agent, with hands on your own machines.")
  .version(RELEASE)
  .addHelpText(
    "after",
    example("farhand up --workspace ~/code", 'farhand ask "run the tests in shop and fix what fails"'),
  );

const listening = (server: Command) =>
  server
    .option("--http <host:port>", "where the API listens (default: 127.0.0.1:7420)")
    .option("--grpc <host:port>", "where daemons connect (default: 127.0.0.1:7421)");

listening(
  command(
    program,
    "up",
    'Run a brain, a Watchdog, and this computer as its machine "local".',
    "farhand up --workspace ~/code",
  ),
)
  .option("--workspace <dir>", "the folder to work in (default: the one from last time, or else the current one)")
  .action(async (options) => (await import("./commands/up.ts")).up(options));

listening(command(program, "brain", "Run a brain alone.", "farhand brain --grpc 0.0.0.0:7421")).action(
  async (options) => (await import("./commands/serve.ts")).brain(options),
);

command(
  program,
  "migrate",
  "Move a stopped brain from SQLite to PostgreSQL.",
  "farhand migrate --to postgres://farhand@db/farhand",
)
  .requiredOption("--to <url>", "an empty database")
  .action(async (options) => (await import("./commands/migrate.ts")).migrate(options));

command(
  program,
  "dashboard",
  "Print a link and a QR code that sign a browser in to the dashboard.",
  "farhand dashboard",
)
  .option("--sign-out [id]", "sign one browser out instead, or all of them")
  .action(async (options) => (await import("./commands/dashboard.ts")).dashboard(options));

command(program, "browsers", "List the browsers that are signed in to the dashboard.", "farhand browsers")
  .option("--json", "print JSON")
  .action(async (options) => (await import("./commands/dashboard.ts")).browsers(options));

command(
  program,
  "ask <text...>",
  "Say one thing to the agent. Piped input is attached.",
  'farhand ask "run the tests in shop on my laptop" --wait',
  'npm test 2>&1 | farhand ask "fix this"',
  'farhand ask "make the page look like this" --attach mockup.png --folder .',
)
  .option("--folder <dir>", "the folder to work in (default: the agent is told where you are)")
  .option(
    "--attach <file>",
    "send a file of up to 25 MiB along; may be repeated; - waits for piped input",
    (file, files: string[] = []) => [...files, file],
  )
  .option("--wait", "print the replies until the work has ended (default at a terminal)")
  .option("--no-wait", "return once the message is stored")
  .option("--json", "print events as lines of JSON; exit with 0 if done, 2 failed, 3 cancelled, 4 it needs you")
  .option(
    "--owner-wait <seconds>",
    "how long the work may wait for you (default: for ever; with --json, 0 for a question and else 60)",
  )
  .option("--thread <name>", "the conversation", "main")
  .action(async (words, options) => (await import("./commands/ask.ts")).ask(words, options));

command(program, "chat", "Talk to the agent and watch it work.", "farhand chat")
  .option("--folder <dir>", "the folder to work in (default: the agent is told where you are)")
  .option("--thread <name>", "the conversation", "main")
  .action(async (options) => (await import("./commands/chat.ts")).chat(options));

command(
  program,
  "acp",
  "Be the agent of an editor, such as Zed or a JetBrains IDE, over the Agent Client Protocol.",
  "farhand acp",
).action(async () => (await import("./acp/serve.ts")).serveAcp());

addWorkCommands(program);

listing(command(program, "approvals", "Show, in full, what is waiting for your answer.", "farhand approvals")).action(
  async (options) => (await import("./commands/approvals.ts")).approvals(options),
);
command(
  program,
  "approve [id]",
  "Approve a job or host of this computer, or of a machine that allows that from here.",
  "farhand approve 3f9c01ab77de",
)
  .option("--task", "a host: for the other jobs of the same task too")
  .option("--always", "a host: add it to this computer's policy")
  .action(async (id, options) => (await import("./commands/approvals.ts")).answer(id, "approve", options));
command(program, "deny [id]", "Refuse a job or host.", "farhand deny 3f9c01ab77de").action(async (id) =>
  (await import("./commands/approvals.ts")).answer(id, "deny"),
);

addMcpCommands(program);
addPluginCommands(program);
addSetupCommands(program);
addRecordCommands(program);
addWatchdogCommands(program);

listing(command(program, "machines", "List the paired machines.", "farhand machines")).action(async (options) =>
  (await import("./commands/machines.ts")).machines(options),
);

const machine = command(program, "machine", "Invite or revoke a machine.", "farhand machine invite");
command(
  machine,
  "invite",
  "Print an invite that pairs one machine within ten minutes.",
  "farhand machine invite",
).action(async () => (await import("./commands/machines.ts")).invite());
command(
  machine,
  "revoke <name>",
  "Cut a machine off for good, and end its jobs and tasks.",
  "farhand machine revoke laptop",
).action(async (name) => (await import("./commands/machines.ts")).revoke(name));

command(
  program,
  "login <url>",
  "Use a brain that runs elsewhere. Reads its token from standard input.",
  "farhand login https://brain.example.com",
)
  .option("--allow-http", "send the token over plain HTTP, on a network that you trust")
  .action(async (url, options) => (await import("./commands/login.ts")).login(url, options));

const token = command(program, "token", "Make, list or revoke API tokens.", "farhand token create phone");
command(token, "create <name>", "Print a new token. It is never shown again.", "farhand token create phone")
  .addOption(
    new Option(
      "--scope <scope>",
      "full (the default) does everything, read only looks, and outsider only sends messages and follows them",
    ).choices(TOKEN_SCOPES),
  )
  .action(async (name, options) => (await import("./commands/tokens.ts")).create(name, options));
listing(command(token, "list", "List the tokens' names and scopes.", "farhand token list")).action(async (options) =>
  (await import("./commands/tokens.ts")).list(options),
);
command(token, "revoke <name>", "Cut a token off at once.", "farhand token revoke phone").action(async (name) =>
  (await import("./commands/tokens.ts")).revoke(name),
);

listing(
  command(program, "config", "Show the settings in force here, and where each came from.", "farhand config"),
).action(async (options) => (await import("./commands/config.ts")).config(options));

command(
  program,
  "backup <file>",
  "Copy the brain's database to one file. The brain may be running.",
  "farhand backup brain.backup",
).action(async (file) => (await import("./commands/backup.ts")).backup(file));

command(
  program,
  "restore [file]",
  "Replace the brain's database with a backup. Stop every brain and Watchdog first.",
  "farhand restore brain.backup",
)
  .option(
    "--external",
    "take no file: other tools have put an older database back, and its open jobs must not run twice",
  )
  .action(async (file, options) => (await import("./commands/restore.ts")).restore(file, options));

groupHelp(program);
program.hook("preAction", sendFetchThroughProxy);

await runCommandLine(program.name(), () => program.parseAsync());
