import { type Command, type Input, JobState, type Resize } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { TIMED_OUT } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";
import type { JobEnd } from "../jobs/journal.ts";
import type { LimitWatch } from "../limits/limit-watch.ts";
import type { ProcessEntry } from "../processes/process-table.ts";
import { ProcessTree } from "../processes/process-tree.ts";
import type { Shell } from "../processes/shell.ts";
import type { Launch } from "./launcher.ts";
import type { ServingCommand } from "./ports/listeners.ts";
import { Replies } from "./replies.ts";
import { Typing } from "./typing.ts";

const STOP_GRACE_MS = 3000;
/** Gives a process that is about to finish, such as the `tee` in `> >(tee log)`, time to do so. */
const LEFTOVER_WAIT_MS = 250;
const LEFTOVER_GRACE_MS = 750;
const MAX_INPUT_BYTES = 16 * 1024 * 1024;
const MAX_NAMED_PROCESSES = 5;
/** How much of the output's end is searched for the sandbox's denials. */
const LAST_OUTPUT_BYTES = 8 * 1024;

type CommandLaunch = Pick<Command, "pty" | "takesInput"> & { grant: Grant; treeId: string; prepare(): Promise<Launch> };

interface Events {
  started(pid: number): void;
  output(data: Uint8Array): void;
}

/** One command, from the building of its sandbox until its whole tree is gone. */
export class RunningCommand {
  readonly typing = new Typing();
  /** Defined while its processes run. */
  serving: ServingCommand | undefined;
  readonly #launch: CommandLaunch;
  readonly #limits: LimitWatch;
  readonly #stopped: Promise<string>;
  readonly #replies = new Replies();
  #requestStop: (reason: string) => void = () => {};
  #stopRequested = false;
  /** Undefined once the shell has ended or is being stopped. */
  #shell: Promise<Shell | undefined> | undefined;
  #lastOutput = Buffer.alloc(0);
  #inputOpen: boolean;
  #inputBytes = 0;

  constructor(launch: CommandLaunch, limits: LimitWatch) {
    this.#limits = limits;
    this.#launch = launch;
    this.#inputOpen = launch.pty || launch.takesInput;
    this.#stopped = new Promise((resolve) => {
      this.#requestStop = resolve;
    });
  }

  get isConfined(): boolean {
    return !this.#launch.grant.unconfined;
  }

  /** Rejects only if the shell couldn't start. */
  async run(on: Events): Promise<JobEnd> {
    const output = (data: Uint8Array) => {
      if (data.length === 0) return;
      on.output(data);
      this.#replies.push(data);
      const recent = Buffer.concat([this.#lastOutput, data.subarray(-LAST_OUTPUT_BYTES)]);
      this.#lastOutput = recent.subarray(-LAST_OUTPUT_BYTES);
    };
    const preparing = this.#launch.prepare();
    const filtering = preparing.then(({ start, filter }) => ({ start, filter: filter(output) }));
    const starting = filtering.then(({ start, filter }) => (this.#stopRequested ? undefined : start(filter.push)));
    this.#shell = starting;
    const shell = await starting.catch(async (error) => {
      await (await filtering).filter.end();
      await (await preparing).finish({ lastOutput: "", failed: true });
      throw error;
    });
    const { finish, ...launch } = await preparing;
    const end: JobEnd = shell
      ? await this.#watch(shell, launch, on)
      : { state: JobState.STOPPED, reason: await this.#stopped };

    const ofMasks = await (await filtering).filter.end();
    this.#replies.fail("The command ended before it replied.");
    const refusals = await finish({ lastOutput: this.#lastOutput.toString(), failed: end.exitCode !== 0 });
    return { ...end, reason: [end.reason, ...refusals, ...ofMasks].filter(Boolean).join(" ") };
  }

  stop(reason: string): void {
    this.#stopRequested = true;
    this.#requestStop(reason);
  }

  async resize({ jobId, columns, rows }: Resize): Promise<string> {
    const shell = await this.#shell;
    if (!shell?.resize) throw new Problem(`Command ${jobId} has no terminal.`);
    shell.resize(columns, rows);
    return `${columns}x${rows}`;
  }

  /** Returns the input job's output: the command's reply, or what was done. */
  async type({ jobId, data, close, replyMark }: Input): Promise<string | Uint8Array> {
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
    if (replyMark) return this.#replies.next(replyMark);
    return `Sent ${data.length} bytes${close ? " and ended the input" : ""}.`;
  }

  async #watch(shell: Shell, { disks, dial }: Pick<Launch, "disks" | "dial">, on: Events): Promise<JobEnd> {
    const { grant, treeId } = this.#launch;
    const tree = new ProcessTree(treeId, shell.pid, { justStarted: true, isInit: shell.isInit });
    const timeout = setTimeout(
      () => this.stop(`${TIMED_OUT} after ${grant.timeoutSeconds} s and was stopped.`),
      grant.timeoutSeconds * 1000,
    );
    let killing: Promise<ProcessEntry[]> | undefined;
    let limitReason: string | undefined;
    let isOver = false;
    const stop = (reason: string) => {
      // Once the process tree has gone, other processes may have reused its pids.
      if (isOver) return;
      limitReason ??= reason;
      this.stop(reason);
      killing ??= tree.kill();
    };
    const watched = { shell, tree, disks, stop };
    this.#limits.add(watched);
    const network = dial && { pid: shell.pid, dial };
    this.serving = { jobId: grant.jobId, tree, isConfined: this.isConfined, network };
    on.started(shell.pid);

    const outcome = await Promise.race([shell.exitCode, this.#stopped]);
    clearTimeout(timeout);
    this.#shell = undefined;
    let end: JobEnd;
    if (typeof outcome === "number") {
      const breach = await this.#limits.lastLook(watched, outcome !== 0, this.#lastOutput.toString());
      const leftovers = await endLeftovers(tree);
      const reason = [breach?.reason ?? limitReason, leftovers].filter(Boolean).join(" ");
      end = breach?.wasKilled
        ? { state: JobState.STOPPED, reason }
        : { state: JobState.EXITED, exitCode: asInt32(outcome), reason };
    } else {
      // Limits are still checked while the job stops. If it exceeds one, it is killed before its grace period ends.
      end = { state: JobState.STOPPED, reason: outcome + survivorNote(await (killing ?? tree.end(STOP_GRACE_MS))) };
    }
    isOver = true;
    this.serving = undefined;
    this.#limits.remove(watched);
    shell.close();
    return end;
  }
}

/** Windows has exit codes such as 0xC0000142, which a report can carry only as the negative numbers that cmd.exe prints. */
const asInt32 = (exitCode: number) => exitCode | 0;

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
