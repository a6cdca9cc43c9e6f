import { Argument, type Command, Option } from "commander";
import { example } from "../../common/command-line.ts";

const load = () => import("../secrets/commands.ts");
const repeated = (entry: string, entries: string[] = []) => [...entries, entry];

export function addSecretCommands(program: Command): void {
  const secret = program
    .command("secret")
    .description("Keep secrets that jobs can use but not see.")
    .addHelpText("after", example("farhand-daemon secret set GITHUB_TOKEN --host github.com --host api.github.com"));

  withRuleOptions(secret.command("set"))
    .description("Store a secret, read from standard input or a hidden prompt. With no option, change only its value.")
    .argument("<name>", "the environment variable that jobs find it in")
    .addHelpText(
      "after",
      example(
        "gh auth token | farhand-daemon secret set GITHUB_TOKEN --host github.com --host api.github.com",
        "farhand-daemon secret set PGPASSWORD --exposed",
      ),
    )
    .action(async (name, options) => (await load()).setSecret(name, options));

  withRuleOptions(secret.command("import"))
    .description("Store variables of a .env file as secrets. The options apply to each of them.")
    .argument("<file>")
    .argument("[names...]", "the variables to take (default: all)")
    .addHelpText("after", example("farhand-daemon secret import .env STRIPE_KEY --host api.stripe.com"))
    .action(async (file, names, options) => (await load()).importSecrets(file, names, options));

  secret
    .command("outsiders")
    .description("Say whether tasks that rest on an outsider's word may use a stored secret.")
    .argument("<name>")
    .addArgument(new Argument("<choice>", "a new secret starts with ask").choices(["allow", "ask", "never"]))
    .addHelpText("after", example("farhand-daemon secret outsiders GITHUB_TOKEN allow"))
    .action(async (name, choice) => (await load()).setOutsiders(name, choice));

  secret
    .command("list")
    .description("Show the secrets' names and where each may go. Nothing shows a value.")
    .option("--json", "print JSON")
    .addHelpText("after", example("farhand-daemon secret list --json"))
    .action(async (options) => (await load()).listSecrets(options));

  secret
    .command("remove")
    .description("Erase a secret. Running jobs can no longer send it.")
    .argument("<name>")
    .addHelpText("after", example("farhand-daemon secret remove GITHUB_TOKEN"))
    .action(async (name) => (await load()).removeSecret(name));
}

function withRuleOptions(command: Command): Command {
  const store = new Option("--store <store>", "the system's keychain (default), or a file that only you can read");
  return command
    .option("--host <host[:port]>", "a host that gets the secret, and that jobs may reach; may be repeated", repeated)
    .addOption(store.choices(["keychain", "file"]))
    .option("--method <method>", "send it only with this HTTP method; may be repeated", repeated)
    .option("--path <path>", "send it only to this path and those beneath it; may be repeated", repeated)
    .option("--approval", "ask before each job that uses it")
    .option("--outsiders", "let tasks that rest on an outsider's word use it (default: ask for each job)")
    .option("--no-outsiders", "keep it from those tasks, without asking")
    .option("--exposed", "give approved jobs the value itself, for what HTTP can't carry");
}
