/** The commands for tasks, jobs and what they make. */

import type { Command } from "commander";
import { command, listing } from "./declare.ts";
import { addReviewCommands } from "./review-commands.ts";

const placed = (job: Command) =>
  job
    .option("--cwd <dir>", "where to run it (default: the first workspace)")
    .option("--secret <name>", "a secret of the machine; may be repeated", (name, names: string[] = []) => [
      ...names,
      name,
    ])
    .option("--port <port>", "a loopback port of its own; may be repeated", (port, ports: number[] = []) => [
      ...ports,
      Number(port),
    ])
    .option("--profile <name>", "another sandbox profile; a laxer one needs approval");

export function addWorkCommands(program: Command): void {
  placed(
    command(
      program,
      "run <machine> <command...>",
      "Run one command on a machine, with no model.",
      "farhand run laptop -- git status",
      "farhand run laptop -- 'make 2>&1 | tail'",
    ),
  )
    .usage("[options] <machine> -- <command...>")
    .option("--pty", "give it a terminal")
    .option("--input", "send it this command's standard input")
    .option("--timeout <seconds>", "stop it after this long")
    .action(async (machine, words, options) => (await import("./commands/run.ts")).run(machine, words, options));

  placed(
    command(program, "shell <machine>", "Open a terminal on a machine, under its policy.", "farhand shell laptop"),
  ).action(async (machine, options) => (await import("./commands/terminal.ts")).shell(machine, options));

  listing(command(program, "tasks", "List tasks, newest first.", "farhand tasks --json"))
    .option("--limit <count>", "how many", "50")
    .option("--review", "only those whose changes await your word")
    .action(async (options) => (await import("./commands/tasks.ts")).tasks(options));

  const task = command(program, "task", "Show, steer, stop or review a task.", "farhand task show task_5k2m9x0d");
  listing(
    command(task, "show [id]", "Show a task's brief, latest report and jobs.", "farhand task show task_5k2m9x0d"),
  ).action(async (id, options) => (await import("./commands/tasks.ts")).show(id, options));
  command(
    task,
    "steer <words...>",
    "Give a task an instruction or an answer, resume it, or send it back once it has ended.",
    'farhand task steer task_5k2m9x0d "skip the slow tests"',
  )
    .usage("[id] <text...>")
    .action(async (words) => (await import("./commands/tasks.ts")).steer(words));
  command(task, "stop [id]", "Cancel a task and stop its commands.", "farhand task stop task_5k2m9x0d").action(
    async (id) => (await import("./commands/tasks.ts")).stop(id),
  );

  addReviewCommands(task);

  command(
    program,
    "forward <task> <port>",
    "Serve a port of a task's sandbox on this computer's loopback, until interrupted.",
    "farhand forward task_5k2m9x0d 5173",
  )
    .option("--local <port>", "the port here; 0 for any free one (default: the same)")
    .action(async (id, port, options) => (await import("./commands/forward.ts")).forward(id, port, options));

  listing(command(program, "jobs", "List jobs, newest first.", "farhand jobs --machine laptop"))
    .option("--machine <name>", "only this machine's")
    .option("--task <id>", "only this task's")
    .option("--limit <count>", "how many", "50")
    .action(async (options) => (await import("./commands/jobs.ts")).jobs(options));

  const job = command(program, "job", "Read, attach to or stop a job.", "farhand job output job_7d3k0q2mv9ax");
  command(job, "output [id]", "Print a job's output.", "farhand job output job_7d3k0q2mv9ax").action(async (id) =>
    (await import("./commands/jobs.ts")).output(id),
  );
  command(
    job,
    "attach [id]",
    "Watch a running job and type into it. Ctrl-] detaches.",
    "farhand job attach job_7d3k0q2mv9ax",
  ).action(async (id) => (await import("./commands/terminal.ts")).attach(id));
  command(job, "stop [id]", "Stop a job and all its processes.", "farhand job stop job_7d3k0q2mv9ax").action(
    async (id) => (await import("./commands/jobs.ts")).stop(id),
  );

  listing(command(program, "files", "List the files that tasks have handed you.", "farhand files"))
    .option("--task <id>", "only this task's")
    .action(async (options) => (await import("./commands/files.ts")).files(options));
  const file = command(program, "file", "Save a file that a task has handed you.", "farhand file get file_5k2m9x0d");
  command(
    file,
    "get [id] [path]",
    'Save it here under its own name, at the path, or with "-" to standard output.',
    "farhand file get file_5k2m9x0d",
  ).action(async (id, path) => (await import("./commands/files.ts")).get(id, path));
}
