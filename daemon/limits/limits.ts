/** The limits in force: the policy's settings, and defaults that follow the machine's size. */
import { totalmem } from "node:os";
import type { LimitSettings } from "../policy/policy.ts";
import { readSystemFile, threadsOnMachine } from "../processes/system-files.ts";

export const MB = 2 ** 20;
const MOST_KEPT_FREE = 1024 * MB;

/** A process counts once for each of its threads, as it does for the kernel. */
export interface Limits {
  memoryBytes: number;
  totalMemoryBytes: number;
  processes: number;
  totalProcesses: number;
  /** Undefined where it follows each disk's size. */
  freeDiskBytes: number | undefined;
}

interface MachineSize {
  memoryBytes: number;
  mostThreads: number;
}

let measured: MachineSize | undefined;

export function machineSize(): MachineSize {
  const kernel = (name: string) => Number(readSystemFile(`/proc/sys/kernel/${name}`)) || Infinity;
  measured ??= {
    // In a container, the machine is the container.
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity),
    mostThreads: Math.min(kernel("pid_max"), kernel("threads-max")),
  };
  return measured;
}

export function limitsOf(settings: LimitSettings, machine = machineSize()): Limits {
  const machineMb = machine.memoryBytes / MB;
  const memoryMb = settings.memoryMb ?? Math.floor((machineMb * 2) / 3);
  const bySize = Math.min(Math.max(machineMb / 4, 1024), 8192);
  const processes = settings.processes ?? Math.floor(Math.min(bySize, machine.mostThreads / 4));
  return {
    memoryBytes: memoryMb * MB,
    totalMemoryBytes: (settings.totalMemoryMb ?? Math.max(memoryMb, Math.floor(machineMb * 0.8))) * MB,
    processes,
    totalProcesses:
      settings.totalProcesses ?? Math.max(processes, Math.floor(Math.min(bySize * 2, machine.mostThreads / 2))),
    freeDiskBytes: settings.freeDiskMb === undefined ? undefined : settings.freeDiskMb * MB,
  };
}

/** How much of a disk jobs must leave free. */
export const keptFree = ({ freeDiskBytes }: Limits, diskBytes: number) =>
  freeDiskBytes ?? Math.min(MOST_KEPT_FREE, diskBytes / 20);

/**
 * The RLIMIT_NPROC of a job, which restrains a fork bomb until the watch stops it. Outside a sandbox, and before Linux
 * 5.14, the kernel counts the owner's other threads against it too.
 */
export function threadCapOf({ processes }: Limits): number | undefined {
  return process.platform === "linux" ? threadsOnMachine() + processes * 2 : undefined;
}

export const inMb = (bytes: number) => `${Math.round(bytes / MB).toLocaleString("en")} MB`;
