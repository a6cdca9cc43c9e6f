#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { Command, Option } from "commander";
import { example, runCommandLine } from "../../common/command-line.ts";
import { RELEASE } from "../../common/versions.ts";

// Each command loads its own code, so that the running daemon carries none of the others'.
const program = new Command("farhand-daemon")
  .description("Lets a Farhand brain run commands and edit files on this machine.")
  .version(RELEASE)
  .addHelpText("after", example("farhand-daemon pair farhand1_... --workspace ~/code", "farhand-daemon run"));

program
  .command("pair")
  .description("Pair this machine with a brain, and write its policy.")
  .argument("<invite>", "from `farhand machine invite`")
  .option("--name <name>", "what the brain calls this machine (default: its host name)")
  .option("--workspace <dir>", "a folder to work in; may be repeated", (dir, dirs: string[] = []) => [...dirs, dir])
  .addOption(new Option("--approvals <who>", "who may answer approvals").choices(["machine", "brain"]))
  .option("--replace", "give up the present pairing")
  .addHelpText("after", example("farhand-daemon pair farhand1_... --name laptop --workspace ~/code"))
  .action(async (invite, options) => (await import("./pair.ts")).pair(invite, options));

program
  .command("run")
  .description("Run the daemon in the foreground. Stopping it leaves running jobs running.")
  .option("--brain <host:port>", "dial this address instead of those from the invite")
  .addHelpText("after", example("farhand-daemon run"))
  .action(async (options) => {
    // The daemon mostly waits, and V8's compilers would add 4 MB to it. They must be off before its code loads.
    setFlagsFromString("--no-opt --no-sparkplug");
    await (await import("./run.ts")).run(options);
  });

program
  .command("status")
  .description("Show this machine's pairing, daemon and workspaces.")
  .option("--json", "print JSON")
  .addHelpText("after", example("farhand-daemon status --json"))
  .action(async (options) => (await import("./status.ts")).status(options));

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

void runCommandLine(program);
