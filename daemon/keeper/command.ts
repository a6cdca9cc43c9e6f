import { type Command, type Input, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { Problem } from "../../common/problem.ts";
import type { JobEnd } from "../jobs/journal.ts";
import { commandEnvironment } from "../processes/environment.ts";
import type { ProcessEntry } from "../processes/process-table.ts";
import { ProcessTree, TREE_VARIABLE } from "../processes/process-tree.ts";
import { startPipedShell } from "./piped-shell.ts";
import { type Shell, type ShellOptions, shellInvocation } from "./shell.ts";
import { startTerminalShell } from "./terminal-shell.ts";

const STOP_GRACE_MS = 3000;
/** Lets a process that is about to finish, such as the `tee` in `> >(tee log)`, do so. */
const LEFTOVER_WAIT_MS = 250;
const LEFTOVER_GRACE_MS = 750;
const MAX_INPUT_BYTES = 16 * 1024 * 1024;
const MAX_NAMED_PROCESSES = 5;

type CommandLaunch = Pick<Command, "line" | "pty" | "takesInput"> & { grant: Grant; treeId: string };

/** One command, from its shell's start until its whole tree is gone. */
export class RunningCommand {
  readonly #launch: CommandLaunch;
  readonly #stopped: Promise<string>;
  #requestStop: (reason: string) => void = () => {};
  /** Nothing once the shell has ended or is being stopped. */
  #shell: Promise<Shell> | undefined;
  #inputOpen: boolean;
  #inputBytes = 0;

  constructor(launch: CommandLaunch) {
    this.#launch = launch;
    this.#inputOpen = launch.pty || launch.takesInput;
    this.#stopped = new Promise((resolve) => {
      this.#requestStop = resolve;
    });
  }

  /** Rejects only if the shell couldn't start. */
  async run(on: { started(pid: number): void; output(data: Uint8Array): void }): Promise<JobEnd> {
    const { grant, treeId } = this.#launch;
    this.#shell = this.#startShell(on.output);
    const shell = await this.#shell;
    const tree = new ProcessTree(treeId, shell.pid, { justStarted: true });
    const timeout = setTimeout(
      () => this.stop(`Timed out after ${grant.timeoutSeconds} s and was stopped.`),
      grant.timeoutSeconds * 1000,
    );
    on.started(shell.pid);

    const outcome = await Promise.race([shell.exitCode, this.#stopped]);
    clearTimeout(timeout);
    this.#shell = undefined;
    const end =
      typeof outcome === "number"
        ? { state: JobState.EXITED, exitCode: outcome, reason: await endLeftovers(tree) }
        : { state: JobState.STOPPED, reason: outcome + survivorNote(await tree.end(STOP_GRACE_MS)) };
    shell.close();
    return end;
  }

  stop(reason: string): void {
    this.#requestStop(reason);
  }

  /** Returns what was done, for the input job's output. */
  async type({ jobId, data, close }: Input): Promise<string> {
    const shell = await this.#shell;
    if (!shell) throw new Problem(`Command ${jobId} isn't running, so it takes no input.`);
    if (!this.#inputOpen) {
      throw new Problem(`The input of command ${jobId} is closed.`, "To type into a command, start it with a pty.");
    }
    if (this.#inputBytes + data.length > MAX_INPUT_BYTES) {
      throw new Problem(
        `A command takes at most ${MAX_INPUT_BYTES / 2 ** 20} MiB of input.`,
        "Pass it a file instead.",
      );
    }
    this.#inputBytes += data.length;
    shell.write(data);
    if (close) shell.endInput();
    // On a terminal the end of input is only a key, and more may follow it.
    if (close && !this.#launch.pty) this.#inputOpen = false;
    return `Sent ${data.length} bytes${close ? " and ended the input" : ""}.`;
  }

  #startShell(onOutput: ShellOptions["onOutput"]): Promise<Shell> {
    const { line, pty, takesInput, grant, treeId } = this.#launch;
    const env = { ...commandEnvironment({ pty }), PWD: grant.path, [TREE_VARIABLE]: treeId };
    const options = { ...shellInvocation(line), cwd: grant.path, env, onOutput };
    return pty ? startTerminalShell(options) : startPipedShell(options, takesInput);
  }
}

async function endLeftovers(tree: ProcessTree): Promise<string | undefined> {
  const leftovers = await tree.settle(LEFTOVER_WAIT_MS);
  if (leftovers.length === 0) return undefined;
  const survivors = await tree.end(LEFTOVER_GRACE_MS);
  return (
    `The command left processes running in the background (${namesOf(leftovers)}), and they were stopped when it ended. ` +
    `To keep one running, start it as a background job of its own, without "&".${survivorNote(survivors)}`
  );
}

function survivorNote(survivors: ProcessEntry[]): string {
  return survivors.length === 0 ? "" : ` These couldn't be killed and may still be running: ${namesOf(survivors)}.`;
}

function namesOf(processes: ProcessEntry[]): string {
  return [...new Set(processes.map(({ name }) => name))].slice(0, MAX_NAMED_PROCESSES).join(", ");
}
