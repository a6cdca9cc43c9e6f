/**
 * Watches a keeper's commands, and stops those that exceed a limit. Each check reads only a few figures for the whole
 * machine. Jobs are measured when those figures suggest that one may have reached a limit, and otherwise at growing
 * intervals.
 */
import { dirname } from "node:path";
import { tellsOfFullDisk } from "../../common/full-disk.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { LimitSettings } from "../policy/policy.ts";
import { listProcesses, type ProcessEntry } from "../processes/process-table.ts";
import type { ProcessTree } from "../processes/process-tree.ts";
import type { Shell } from "../processes/shell.ts";
import { numberIn, readSystemFile, threadsOnMachine } from "../processes/system-files.ts";
import { cgroupBreach, limitAllCgroups, limitCgroup } from "./cgroup-limits.ts";
import type { DiskWatch } from "./disk-watch.ts";
import { type Limits, limitsOf, machineSize } from "./limits.ts";
import { diskReason } from "./reasons.ts";
import { sum, type Usage, usageOf, usageOnWindows } from "./usage.ts";
import { scarceBytes, verdicts } from "./verdict.ts";

const LOOK_MS = 200;
/** Outside Linux, measuring has to start a program: `ps`, or PowerShell. */
const MEASURE_MS =
  process.platform === "linux"
    ? { least: 0, most: 10_000 }
    : process.platform === "win32"
      ? { least: 5000, most: 15_000 }
      : { least: 1000, most: 3000 };

export interface WatchedJob {
  shell: Pick<Shell, "pid" | "isInit" | "cgroup">;
  tree: ProcessTree;
  /** Undefined for Farhand's own programs. They wait out a full disk, and have the default limits. */
  disks: DiskWatch | undefined;
  stop(reason: string): void;
}

/** A limit that a command had reached before it ended by itself. */
export type LateBreach = { reason: string; wasKilled: boolean };

export class LimitWatch {
  readonly #settings: () => LimitSettings;
  readonly #jobs = new Set<WatchedJob>();
  #timer: NodeJS.Timeout | undefined;
  #isLooking = false;
  #lastStartAt = 0;
  #measuredAt = 0;
  /**
   * The machine's lowest usage since jobs were last measured, and how much more the jobs could use at that measurement.
   */
  #lowest: Usage = { memoryBytes: 0, threads: 0 };
  #headroom: Usage = { memoryBytes: 0, threads: 0 };

  constructor(settings: () => LimitSettings) {
    this.#settings = settings;
  }

  add(job: WatchedJob): void {
    this.#tellKernel(job);
    this.#jobs.add(job);
    this.#lastStartAt = performance.now();
    this.#timer ??= this.#lookLater();
  }

  remove(job: WatchedJob): void {
    this.#jobs.delete(job);
    if (this.#jobs.size > 0 || this.#isLooking) return;
    // The next job would otherwise be measured as soon as it starts, however short it is.
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** The final check of a command that has just ended by itself, perhaps before any other check. */
  async lastLook(job: WatchedJob, failed: boolean, lastOutput: string): Promise<LateBreach | undefined> {
    const { shell, tree, disks } = job;
    const limits = this.#limitsFor(job);
    const breach = shell.cgroup && cgroupBreach(shell.cgroup, limits);
    if (breach) return { reason: breach, wasKilled: failed };
    const ranOut = failed && tellsOfFullDisk(lastOutput);
    const filled = await disks?.check(limits, () => pidsOf(job, tree.members()), ranOut);
    return filled && { reason: diskReason(filled, true), wasKilled: false };
  }

  #limitsFor({ disks }: WatchedJob): Limits {
    const settings = this.#settings();
    return limitsOf(disks ? settings : { ...settings, memoryMb: undefined, processes: undefined });
  }

  #tellKernel(job: WatchedJob): void {
    const { cgroup } = job.shell;
    if (!cgroup) return;
    limitAllCgroups(dirname(cgroup), limitsOf(this.#settings()));
    limitCgroup(cgroup, this.#limitsFor(job));
  }

  #lookLater(): NodeJS.Timeout {
    const look = async () => {
      this.#isLooking = true;
      await this.#look().catch((error) => log.error(`Can't check jobs against their limits: ${messageOf(error)}.`));
      this.#isLooking = false;
      this.#timer = this.#jobs.size > 0 ? this.#lookLater() : undefined;
    };
    return setTimeout(look, LOOK_MS).unref();
  }

  async #look(): Promise<void> {
    let table: ProcessEntry[] | undefined;
    const membersOf = ({ tree }: WatchedJob) => {
      table ??= process.platform === "win32" ? [] : listProcesses();
      return tree.members(table);
    };
    if (this.#isTimeToMeasure()) await this.#measure(membersOf);
    for (const job of this.#jobs) {
      const limits = this.#limitsFor(job);
      const breach = job.shell.cgroup && cgroupBreach(job.shell.cgroup, limits);
      const filled = await job.disks?.check(limits, () => pidsOf(job, membersOf(job)));
      const reason = breach || (filled && diskReason(filled, false));
      if (reason) job.stop(reason);
    }
  }

  #isTimeToMeasure(): boolean {
    const waited = performance.now() - this.#measuredAt;
    if (waited < MEASURE_MS.least) return false;
    if (waited >= Math.min(MEASURE_MS.most, (performance.now() - this.#lastStartAt) / 2)) return true;
    const { inUse } = machineNow();
    return (["memoryBytes", "threads"] as const).some((figure) => {
      this.#lowest[figure] = Math.min(this.#lowest[figure], inUse[figure]);
      return inUse[figure] - this.#lowest[figure] > this.#headroom[figure] / 2;
    });
  }

  async #measure(membersOf: (job: WatchedJob) => ProcessEntry[]): Promise<void> {
    const onWindows =
      process.platform === "win32" ? await usageOnWindows([...this.#jobs].map(({ tree }) => tree)) : undefined;
    const shared = limitsOf(this.#settings());
    const { inUse, ...machine } = machineNow();
    const measure = (exactly: boolean) =>
      [...this.#jobs].map((job) => {
        const { pid, isInit } = job.shell;
        const usage = onWindows?.(job.tree) ?? usageOf(membersOf(job), isInit ? pid : undefined, exactly);
        return { job, usage, limits: this.#limitsFor(job) };
      });
    let jobs = measure(false);
    const isOver = verdicts(jobs, shared, machine).size > 0;
    // Skip the exact measurement for a fork bomb. It would take too long, and the thread count is already exact.
    if (isOver && jobs.every(({ usage, limits }) => usage.threads <= limits.processes)) jobs = measure(true);
    const stops = [...verdicts(jobs, shared, machine)];
    const bombs = stops.filter(([{ usage, limits }]) => usage.threads > limits.processes);
    for (const [{ job }, reason] of bombs.length > 0 ? bombs : stops) job.stop(reason);
    for (const { job } of jobs) this.#tellKernel(job);

    const total = (figure: keyof Usage) => sum(jobs.map(({ usage }) => usage[figure]));
    this.#measuredAt = performance.now();
    this.#lowest = inUse;
    this.#headroom = {
      memoryBytes: Math.min(
        shared.totalMemoryBytes - total("memoryBytes"),
        Math.max(machine.availableBytes - scarceBytes(machine.sizeBytes), scarceBytes(machine.sizeBytes) / 4),
        ...jobs.map(({ usage, limits }) => limits.memoryBytes - usage.memoryBytes),
      ),
      threads: Math.min(
        shared.totalProcesses - total("threads"),
        ...jobs.map(({ usage, limits }) => limits.processes - usage.threads),
      ),
    };
  }
}

/** Includes the sandbox's first process, whose counters include those of every process that has ended there. */
function pidsOf({ shell }: WatchedJob, members: ProcessEntry[]): number[] {
  return [...(shell.isInit ? [shell.pid] : []), ...members.map(({ pid }) => pid)];
}

/** Only Linux says how much memory is available. */
function machineNow() {
  const text = readSystemFile("/proc/meminfo");
  const bytes = (name: string) => 1024 * (numberIn(text, name) ?? 0);
  const inUse: Usage = {
    memoryBytes: bytes("AnonPages") + bytes("Shmem") - bytes("SwapFree"),
    threads: threadsOnMachine(),
  };
  const availableBytes = text ? bytes("MemAvailable") + bytes("SwapFree") : Infinity;
  return { inUse, availableBytes, sizeBytes: machineSize().memoryBytes };
}
