import { type Command, Option } from "commander";
import { example } from "../../common/command-line.ts";

const load = () => import("../egress/ssh/commands.ts");
const AGENT_HELP = "the socket of the agent that holds the key (default: the one that your ssh uses)";

export function addSshCommands(program: Command): void {
  const ssh = program
    .command("ssh")
    .description("Let your jobs log in to git hosts and sign commits with SSH keys that they can't read.")
    .addHelpText("after", example("farhand-daemon ssh allow git@github.com", "farhand-daemon ssh sign"));

  ssh
    .command("allow")
    .description("Let your jobs log in to a host as your own ssh does now. Outsiders' tasks never may.")
    .argument("<[user@]host[:port]>", "as your remotes name it, or a remote's whole address")
    .option("--key <file>", "only this key (default: those that your ssh offers there)")
    .option("--agent <socket>", AGENT_HELP)
    .addHelpText("after", example("farhand-daemon ssh allow git@github.com --key ~/.ssh/id_ed25519"))
    .action(async (destination, options) => (await load()).allowLogin(destination, options));

  ssh
    .command("sign")
    .description("Have your jobs sign their commits with an SSH key.")
    .option("--key <file>", "this key (default: git's user.signingKey)")
    .option("--agent <socket>", AGENT_HELP)
    .addOption(new Option("--off", "leave their commits unsigned again").conflicts(["key", "agent"]))
    .addHelpText("after", example("farhand-daemon ssh sign --key ~/.ssh/id_ed25519"))
    .action(async (options) => (await load()).allowSigning(options));

  ssh
    .command("agent")
    .description("Say where your agent is now, if its socket has changed. It allows no further key.")
    .argument("[socket]", "default: SSH_AUTH_SOCK")
    .addHelpText("after", example("ssh-add && farhand-daemon ssh agent"))
    .action(async (socket) => (await load()).useAgent(socket));

  ssh
    .command("list")
    .description("Show which keys jobs may use, and for what.")
    .option("--json", "print JSON")
    .addHelpText("after", example("farhand-daemon ssh list"))
    .action(async (options) => (await load()).listUses(options));

  ssh
    .command("remove")
    .description("Take a login back, also from running jobs.")
    .argument("<[user@]host[:port]>")
    .addHelpText("after", example("farhand-daemon ssh remove git@github.com"))
    .action(async (destination) => (await load()).removeLogin(destination));
}
