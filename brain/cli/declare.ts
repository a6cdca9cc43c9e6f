import type { Command } from "commander";
import { example } from "../../common/command-line.ts";

export function command(parent: Command, usage: string, description: string, ...examples: string[]): Command {
  return parent
    .command(usage)
    .description(description)
    .addHelpText("after", example(...examples));
}

export const listing = (list: Command) => list.option("--json", "print JSON");
