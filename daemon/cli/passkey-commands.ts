import type { Command } from "commander";
import { example } from "../../common/command-line.ts";

const load = () => import("./passkeys.ts");
const ADD = "farhand-daemon passkey add 7KQ2-M9XD-04TB-HW6E";

export function addPasskeyCommands(program: Command): void {
  const passkey = program
    .command("passkey")
    .description("Let a passkey, as on your phone, answer this machine's approvals from the dashboard.")
    .addHelpText("after", example(ADD, "farhand-daemon passkey list"));

  passkey
    .command("add")
    .description("Confirm a passkey that you made in the dashboard's Settings.")
    .argument("<code...>", "as the device that made the passkey shows it")
    .addHelpText("after", example(ADD))
    .action(async (code: string[]) => (await load()).addPasskey(code.join("")));

  passkey
    .command("list")
    .description("Show the passkeys that may answer here.")
    .option("--json", "print JSON")
    .addHelpText("after", example("farhand-daemon passkey list"))
    .action(async (options) => (await load()).listPasskeys(options));

  passkey
    .command("remove")
    .description("Stop trusting a passkey, and take back the hosts and unstarted jobs that it approved.")
    .argument("<passkey>", "its code or name")
    .addHelpText("after", example("farhand-daemon passkey remove phone"))
    .action(async (given) => (await load()).removePasskey(given));
}
