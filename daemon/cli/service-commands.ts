import type { Command } from "commander";
import { example } from "../../common/command-line.ts";

export function addServiceCommands(program: Command): void {
  const command = (usage: string, description: string, ...examples: string[]) =>
    program
      .command(usage)
      .description(description)
      .addHelpText("after", example(...examples.map((line) => `farhand-daemon ${line}`)));
  const service = () => import("./service.ts");

  command(
    "install",
    "Run the daemon as a service of your account, with this terminal's proxy and CA settings.",
    "install",
    "install --print launchd",
  )
    .option("--print [system]", "only show the definition: for systemd, launchd or windows (default: this system's)")
    .action(async (options) => (await service()).install(options));
  command("uninstall", "Stop and remove the service. The pairing is kept.", "uninstall").action(async () =>
    (await service()).uninstall(),
  );
  command("start", "Start the service, and wait until the brain has seen it.", "start").action(async () =>
    (await service()).start(),
  );
  command("stop", "Stop the service. Running jobs carry on.", "stop").action(async () => (await service()).stop());
  command("restart", "Restart the service. Running jobs carry on.", "restart").action(async () =>
    (await service()).restart(),
  );

  command("logs", "Show the service's log.", "logs --follow")
    .option("-n, --lines <count>", "how many of the latest", "100")
    .option("-f, --follow", "keep printing new lines")
    .option("--keeper", "the keepers' log instead")
    .action(async (options) => (await import("./logs.ts")).logs(options));
  command(
    "doctor",
    "Check the link, clock, policy, sandbox, keychain, PATH and service.",
    "doctor",
    "doctor --thorough",
  )
    .option("--thorough", "instead, try real jobs in a temporary folder; it needs no brain and changes nothing")
    .option("--json", "print JSON")
    .action(async (options) => (await import("./doctor.ts")).doctor(options));
  command(
    "upgrade [file]",
    "Take the brain's daemon, or swap the single executable for a file. Roll back unless the new one connects.",
    "upgrade",
    "upgrade ~/Downloads/farhand-daemon",
  )
    .option("--wait <seconds>", "how long the new one has to connect", "30")
    .action(async (file, options) => (await import("./upgrade.ts")).upgrade(file, options));
  command("unpair", "Stop all jobs, remove the service, tell the brain and erase this machine's key.", "unpair").action(
    async () => (await import("./unpair.ts")).unpair(),
  );
}
