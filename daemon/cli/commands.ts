import { Command, Option } from "commander";
import { example, runCommandLine } from "../../common/command-line.ts";
import { RELEASE } from "../../common/versions.ts";
import { addMcpCommands } from "./mcp-commands.ts";
import { addPasskeyCommands } from "./passkey-commands.ts";
import { addSecretCommands } from "./secret.ts";
import { addServiceCommands } from "./service-commands.ts";
import { addSshCommands } from "./ssh.ts";

// Each command loads its own code, so that it starts without the others'.
const program = new Command("farhand-daemon")
  .description("Lets a Farhand brain run commands and edit files on this machine.")
  .version(RELEASE)
  .addHelpText("after", example("farhand-daemon pair farhand1_... --workspace ~/code --install"));

program
  .command("pair")
  .description("Pair this machine with a brain, and write its policy.")
  .argument("<invite>", "from `farhand machine invite`")
  .option("--name <name>", "what the brain calls this machine (default: its host name)")
  .option("--workspace <dir>", "a folder to work in; may be repeated", (dir, dirs: string[] = []) => [...dirs, dir])
  .addOption(new Option("--approvals <who>", "who may answer approvals").choices(["machine", "brain"]))
  .option("--allow-unconfined", "where no sandbox works, run jobs with your whole account and without asking")
  .option("--install", "then install the daemon as a service, and start it")
  .option("--any-certificate", "accept any HTTPS certificate at the brain's URL; the invite still pins the brain")
  .option("--replace", "give up the present pairing")
  .addHelpText("after", example("farhand-daemon pair farhand1_... --name laptop --workspace ~/code"))
  .action(async (invite, options) => (await import("./pair.ts")).pair(invite, options));

program
  .command("run")
  .description("Run the daemon in the foreground. Stopping it leaves running jobs running.")
  .option("--brain <address>", "dial this HOST:PORT or URL instead of those from the invite")
  .addOption(new Option("--service <home>", "as the installed service of that FARHAND_HOME").hideHelp())
  .addHelpText("after", example("farhand-daemon run"))
  .action(async (options) => (await import("./run.ts")).run(options));

program
  .command("status")
  .description("Show this machine's pairing, daemon, link, service, sandbox, workspaces, hosts and secrets.")
  .option("--json", "print JSON")
  .addHelpText("after", example("farhand-daemon status --json"))
  .action(async (options) => (await import("./status.ts")).status(options));

addServiceCommands(program);

program
  .command("workspace")
  .description("Change the folders that jobs may work in.")
  .addHelpText("after", example("farhand-daemon workspace add ~/code/shop"))
  .command("add")
  .description("Add a folder to the policy. A running daemon picks it up at once.")
  .argument("<dir>")
  .option("--default", "make it the folder where jobs start unless they name another")
  .addHelpText("after", example("farhand-daemon workspace add ~/code/shop --default"))
  .action(async (dir, options) => (await import("./workspace.ts")).addWorkspace(dir, options));

addSecretCommands(program);
addSshCommands(program);

program
  .command("allow")
  .description("Let jobs reach a host. A loopback or private address is reachable only when named like this.")
  .argument("<host[:port]...>", "with no port, every port; *.DOMAIN for every name below a domain")
  .addHelpText("after", example("farhand-daemon allow registry.npmjs.org", "farhand-daemon allow localhost:5432"))
  .action(async (hosts) => (await import("./allow.ts")).allow(hosts));

program
  .command("disallow")
  .description("Take back a host that was allowed or approved.")
  .argument("<host[:port]>")
  .addHelpText("after", example("farhand-daemon disallow localhost:5432"))
  .action(async (host) => (await import("./allow.ts")).disallow(host));

program
  .command("approvals")
  .description("Show, in full, the jobs and hosts that are waiting for your answer.")
  .option("--json", "print JSON")
  .addHelpText("after", example("farhand-daemon approvals"))
  .action(async (options) => (await import("./approvals.ts")).approvals(options));

program
  .command("approve")
  .description("Let a waiting job run, or let a job reach the host that it asks for.")
  .argument("[id]", "from `farhand-daemon approvals`, or its start; left out, the only one")
  .addOption(new Option("--task", "a host: for the other jobs of the same task too").conflicts("always"))
  .option("--always", "a host: add it to the policy")
  .addHelpText("after", example("farhand-daemon approve 3f9c01ab77de --task"))
  .action(async (id, options) => (await import("./approvals.ts")).approve(id, options));

program
  .command("deny")
  .description("Refuse a waiting job or host.")
  .argument("[id]", "from `farhand-daemon approvals`, or its start; left out, the only one")
  .addHelpText("after", example("farhand-daemon deny 3f9c01ab77de"))
  .action(async (id) => (await import("./approvals.ts")).deny(id));

addPasskeyCommands(program);
addMcpCommands(program);

program
  .command("put-back")
  .description("Put a file that was held for review, such as a new .envrc, back in force. Read it first.")
  .argument("<path...>", "where it was, or where it is held")
  .addHelpText("after", example("farhand-daemon put-back .envrc"))
  .action(async (paths) => (await import("./put-back.ts")).putBackFiles(paths));

program
  .command("audit")
  .description("Show the local log of jobs, decisions, hosts and uses of secrets and SSH keys, oldest first.")
  .option("--json", "print JSON")
  .option("--job <id>", "only this job's or task's")
  .option("--limit <count>", "how many of the latest", "1000")
  .addHelpText("after", example("farhand-daemon audit --limit 20"))
  .action(async (options) => (await import("./audit.ts")).audit(options));

program
  .command("pause")
  .description("Stop every running job now, and hold new ones until `resume`. Works with the daemon stopped.")
  .addHelpText("after", example("farhand-daemon pause"))
  .action(async () => (await import("./pause.ts")).pause());

program
  .command("resume")
  .description("Let jobs start again after `pause`.")
  .addHelpText("after", example("farhand-daemon resume"))
  .action(async () => (await import("./pause.ts")).resume());

void runCommandLine(program.name(), () => program.parseAsync());
