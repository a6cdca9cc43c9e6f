import type { Command } from "commander";
import { command, listing } from "./declare.ts";

export function addSetupCommands(program: Command): void {
  listing(
    command(
      program,
      "time-zone [name]",
      "Show or choose the zone of caps, usage, timers and schedules. With auto, it follows your CLI and browser.",
      "farhand time-zone Asia/Kathmandu",
    ),
  ).action(async (name, options) => (await import("./commands/time-zone.ts")).timeZone(name, options));
}
