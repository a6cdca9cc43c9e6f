/** What a job that meets a limit is told. */
import { inMb, type Limits } from "./limits.ts";

const raise = (key: string) => `The machine's owner can raise ${key} in policy.toml.`;

export const REASONS = {
  memory: ({ memoryBytes }: Limits) =>
    `Stopped at the memory limit: a job may use ${inMb(memoryBytes)}. ${raise("max_memory_mb")}`,
  totalMemory: ({ totalMemoryBytes }: Limits) =>
    `Stopped at the memory limit: all jobs together may use ${inMb(totalMemoryBytes)}, and this one used the most. ${raise("max_total_memory_mb")}`,
  machineMemory: (usedBytes: number) =>
    `Stopped because the machine was running out of memory, and this job used the most (${inMb(usedBytes)}). Run less at once, or close other programs.`,
  killedByKernel: ({ totalMemoryBytes }: Limits) =>
    `Stopped by the kernel, because the machine ran out of memory or all jobs together passed ${inMb(totalMemoryBytes)}. Run less at once. ${raise("max_total_memory_mb")}`,
  processes: ({ processes }: Limits) =>
    `Stopped at the process limit: a job may have ${processes} processes and threads. ${raise("max_processes")}`,
  totalProcesses: ({ totalProcesses }: Limits) =>
    `Stopped at the process limit: all jobs together may have ${totalProcesses} processes and threads, and this one had the most. ${raise("max_total_processes")}`,
};

export interface FilledDisk {
  path: string;
  /** It has run out of files (inodes), not of bytes. */
  ofFiles: boolean;
  freeBytes: number;
  keptBytes: number;
}

/** `hasEnded` is for a job that ended by itself before it could be stopped. */
export function diskReason({ path, ofFiles, freeBytes, keptBytes }: FilledDisk, hasEnded: boolean): string {
  const start = hasEnded ? "Reached the disk limit: the job filled" : "Stopped at the disk limit: the job was filling";
  if (ofFiles) return `${start} the disk of ${path}, which can hold few more files. Remove the files that it made.`;
  return (
    `${start} the disk of ${path}, which has ${inMb(freeBytes)} free and must keep ${inMb(keptBytes)}. ` +
    "Remove what it wrote, or free other space. The machine's owner can lower min_free_disk_mb in policy.toml."
  );
}
