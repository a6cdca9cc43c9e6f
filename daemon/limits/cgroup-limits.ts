/** The limits that the kernel enforces, for a job that has a cgroup. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { numberIn, readSystemFile } from "../processes/system-files.ts";
import { type Limits, MB } from "./limits.ts";
import { REASONS } from "./reasons.ts";

const LEAST_MEMORY_MARGIN = 256 * MB;

/**
 * `LimitWatch` enforces the totals, because it stops the largest job. The kernel would kill the job with the largest
 * single process, and refuse new processes to every job. So the kernel's totals are set higher, as a fallback for when
 * the watch is too slow.
 */
export function limitAllCgroups(jobs: string, { totalMemoryBytes, totalProcesses, processes }: Limits): void {
  const margin = Math.max(Math.floor(totalMemoryBytes / 10), LEAST_MEMORY_MARGIN);
  set(jobs, { "memory.max": totalMemoryBytes + margin, "pids.max": totalProcesses + processes });
}

export function limitCgroup(group: string, limits: Limits): void {
  set(group, {
    "memory.max": limits.memoryBytes,
    // With swap, a job at its limit would go on to fill that too.
    "memory.swap.max": 0,
    "memory.oom.group": 1,
    "pids.max": limits.processes,
  });
}

/** The reason, if the kernel has killed the job's processes or refused it one for its own limit. */
export function cgroupBreach(group: string, limits: Limits): string | undefined {
  const count = (file: string, event: string) => numberIn(readSystemFile(join(group, file)), event) ?? 0;
  if (count("memory.events", "oom_kill") > 0) {
    return count("memory.events", "oom") > 0 ? REASONS.memory(limits) : REASONS.killedByKernel(limits);
  }
  // Older kernels also count a refusal by the limit of all jobs, which another job may have caused.
  const peak = Number(readSystemFile(join(group, "pids.peak")) || readSystemFile(join(group, "pids.current")));
  return count("pids.events", "max") > 0 && peak >= limits.processes ? REASONS.processes(limits) : undefined;
}

function set(group: string, values: Record<string, number>): void {
  for (const [file, value] of Object.entries(values)) {
    try {
      writeFileSync(join(group, file), String(value));
    } catch (error) {
      // A kernel that doesn't count swap lacks that file, and refuses to make it.
      const isAbsent = file === "memory.swap.max" && ["ENOENT", "EACCES"].includes(codeOf(error) ?? "");
      if (!isAbsent) log.warn(`Can't set ${join(group, file)}: ${messageOf(error)}. The job is still watched.`);
    }
  }
}
