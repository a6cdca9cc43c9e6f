/** The commands for the Watchdog, its incidents and its proposals. */
import type { Command } from "commander";
import { command, listing } from "./declare.ts";

const DECISIONS = {
  approve: "Apply a proposal, with no restart.",
  reject: "Turn a proposal down.",
  rollback: "Take an applied proposal back.",
};

export function addWatchdogCommands(program: Command): void {
  const commands = () => import("./commands/watchdog.ts");
  const watchdog = command(
    program,
    "watchdog",
    "Run a Watchdog alone, or ask it something.",
    "farhand watchdog",
  ).action(async () => (await import("./commands/serve.ts")).watchdog());
  command(
    watchdog,
    "ask <text...>",
    "Ask what happened, or for a change to a prompt or a rule.",
    'farhand watchdog ask "why did the deploy task fail?"',
  ).action(async (words) => (await commands()).ask(words));
  command(watchdog, "test-alert", "Send a test through its direct way to you.", "farhand watchdog test-alert").action(
    async () => (await commands()).testAlert(),
  );
  listing(command(program, "incidents", "List what the Watchdog has found, open ones first.", "farhand incidents"))
    .option("--limit <count>", "how many", "50")
    .action(async (options) => (await commands()).incidents(options));

  listing(
    command(program, "proposals", "List the Watchdog's proposals, and the versions in force.", "farhand proposals"),
  ).action(async (options) => (await commands()).proposals(options));
  const proposal = command(
    program,
    "proposal",
    "See, approve, reject or roll back a proposal.",
    "farhand proposal show proposal_4d9k2a",
  );
  command(proposal, "show <id>", "Show a proposal as a diff.", "farhand proposal show proposal_4d9k2a").action(
    async (id) => (await commands()).showProposal(id),
  );
  for (const [decision, description] of Object.entries(DECISIONS)) {
    command(proposal, `${decision} <id>`, description, `farhand proposal ${decision} proposal_4d9k2a`).action(
      async (id) => (await commands()).decide(id, decision),
    );
  }
}
