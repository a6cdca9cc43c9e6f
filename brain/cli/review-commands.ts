/** The commands that show a task's changes and decide on them. */
import type { Command } from "commander";
import { command } from "./declare.ts";

const VERDICTS = {
  accept: "Take a task's work: its commits go on your branch, and the rest arrives uncommitted.",
  apply: "Bring only a task's files into your checkout, uncommitted.",
  resolve: "Have a task's Worker resolve its conflicts with your checkout.",
  undo: "Take a task's changes out of your checkout again.",
  discard: "Give up a task's changes.",
};

export function addReviewCommands(task: Command): void {
  command(task, "diff [id]", "Show what a task has changed.", "farhand task diff task_5k2m9x0d")
    .option("--stat", "only its commits and the list of files")
    .action(async (id, options) => (await import("./commands/review.ts")).diff(id, options));
  for (const [verdict, description] of Object.entries(VERDICTS)) {
    const giving = command(task, `${verdict} [id]`, description, `farhand task ${verdict} task_5k2m9x0d`);
    if (verdict === "accept" || verdict === "apply")
      giving.option("--markers", "take files that conflict, with markers");
    if (verdict !== "discard" && verdict !== "resolve")
      giving.option("--into <dir>", "the full path of your checkout, if it has moved");
    const takesPaths = verdict === "undo" || verdict === "apply";
    if (takesPaths)
      giving.argument("[paths...]", "for a task that worked in place: only these, relative to its folder");
    giving.action(async (first: string | undefined) => {
      // No ID has a dot or a slash in it.
      const id = takesPaths && /[./]/.test(first ?? "") ? undefined : first;
      const paths = giving.args.slice(id === undefined ? 0 : 1);
      return (await import("./commands/review.ts")).giveVerdict(id, verdict, { ...giving.opts(), paths });
    });
  }
}
