/** The limits that the kernel keeps, for a job that has a cgroup. */
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { numberIn, readSystemFile } from "../processes/system-files.ts";
import type { Limits } from "./limits.ts";
import { REASONS } from "./reasons.ts";

export function limitCgroup(group: string, limits: Limits): void {
  set(dirname(group), { "memory.max": limits.totalMemoryBytes, "pids.max": limits.totalProcesses });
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
  const count = (folder: string, file: string, event: string) =>
    numberIn(readSystemFile(join(folder, file)), event) ?? 0;
  if (count(group, "memory.events", "oom_kill") > 0) {
    if (count(group, "memory.events", "oom") > 0) return REASONS.memory(limits);
    if (count(dirname(group), "memory.events.local", "oom") > 0) return REASONS.totalMemory(limits);
    return REASONS.machineMemory(Number(readSystemFile(join(group, "memory.peak"))));
  }
  // Older kernels also count a refusal by the limit of all jobs, which another job may have caused.
  const peak = Number(readSystemFile(join(group, "pids.peak")) || readSystemFile(join(group, "pids.current")));
  return count(group, "pids.events", "max") > 0 && peak >= limits.processes ? REASONS.processes(limits) : undefined;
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
