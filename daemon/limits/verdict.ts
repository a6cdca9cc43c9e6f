import { type Limits, MB } from "./limits.ts";
import { REASONS } from "./reasons.ts";
import { sum, type Usage } from "./usage.ts";

/** With less available than this, the machine is about to stall. */
export const scarceBytes = (machineBytes: number) => Math.min(512 * MB, machineBytes / 20);

export interface Measured {
  usage: Usage;
  limits: Limits;
}

interface MachineMemory {
  sizeBytes: number;
  availableBytes: number;
}

/** Which jobs to stop, and why. When a shared limit is exceeded, the largest jobs are stopped until the rest fit. */
export function verdicts<Job extends Measured>(jobs: Job[], shared: Limits, machine: MachineMemory): Map<Job, string> {
  const stopped = new Map<Job, string>();
  for (const job of jobs) {
    if (job.usage.threads > job.limits.processes) stopped.set(job, REASONS.processes(job.limits));
    else if (job.usage.memoryBytes > job.limits.memoryBytes) stopped.set(job, REASONS.memory(job.limits));
  }
  const rest = (by: keyof Usage) => jobs.filter((job) => !stopped.has(job)).sort((a, b) => b.usage[by] - a.usage[by]);
  const trim = (by: keyof Usage, most: number, reason: string) => {
    for (const job of rest(by)) if (sum(rest(by).map(({ usage }) => usage[by])) > most) stopped.set(job, reason);
  };
  trim("memoryBytes", shared.totalMemoryBytes, REASONS.totalMemory(shared));
  trim("threads", shared.totalProcesses, REASONS.totalProcesses(shared));

  const scarce = scarceBytes(machine.sizeBytes);
  const [largest] = rest("memoryBytes");
  // Stopping small jobs would not help a machine whose memory something else has taken.
  const wouldHelp = sum(jobs.map(({ usage }) => usage.memoryBytes)) > scarce * 2;
  if (largest && stopped.size === 0 && machine.availableBytes < scarce && wouldHelp) {
    stopped.set(largest, REASONS.machineMemory(largest.usage.memoryBytes));
  }
  return stopped;
}
