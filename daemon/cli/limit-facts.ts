/** The limits on jobs, as `status` shows them. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { reservedBytes } from "../jobs/reserve.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { disksOf, roomOn } from "../limits/disks.ts";
import { inMb, keptFree, limitsOf, MB } from "../limits/limits.ts";
import type { Policy } from "../policy/policy.ts";
import { canLimit, cgroupOf, hasClaimed } from "../processes/cgroups.ts";
import { readSystemFile } from "../processes/system-files.ts";

const MEANS = {
  cgroup: "by cgroups",
  watch: "by watching",
  "watch+rlimit": "by watching, with RLIMIT_NPROC behind it",
};

type Means = keyof typeof MEANS;

export function limitFacts(policy: Policy, paths: StatePaths, daemonPid: number | null) {
  const limits = limitsOf(policy.limits);
  const hasCgroups = daemonPid !== null && keepersGetCgroups(daemonPid) && keeperGroups(paths).every(hasClaimed);
  // RLIMIT_NPROC doesn't apply to root.
  const hasRlimit = process.platform === "linux" && process.getuid?.() !== 0;
  const memoryBy: Means = hasCgroups ? "cgroup" : "watch";
  const processesBy: Means = hasCgroups || !hasRlimit ? memoryBy : "watch+rlimit";
  const disks = disksOf([...policy.workspaces, paths.folder]).flatMap((disk) => {
    const room = roomOn(disk);
    const mb = (bytes: number) => Math.round(bytes / MB);
    return room ? { path: disk.path, freeMb: mb(room.freeBytes), minFreeMb: mb(keptFree(limits, room.sizeBytes)) } : [];
  });
  return {
    memory: { maxMb: limits.memoryBytes / MB, maxTotalMb: limits.totalMemoryBytes / MB, by: memoryBy },
    processes: { max: limits.processes, maxTotal: limits.totalProcesses, by: processesBy },
    disk: { disks, journalReserveMb: reservedBytes(paths.folder) / MB, by: "watch" as const },
  };
}

export function describeLimits({ memory, processes, disk }: ReturnType<typeof limitFacts>): string {
  const size = (mb: number) => inMb(mb * MB);
  return [
    `memory: ${size(memory.maxMb)} a job, ${size(memory.maxTotalMb)} in all, ${MEANS[memory.by]}`,
    `processes and threads: ${processes.max} a job, ${processes.maxTotal} in all, ${MEANS[processes.by]}`,
    ...disk.disks.map(
      ({ path, freeMb, minFreeMb }) =>
        `disk of ${path}: jobs must leave ${size(minFreeMb)} free (${size(freeMb)} now), ${MEANS[disk.by]}`,
    ),
    `${size(disk.journalReserveMb)} held in reserve for the journal`,
  ].join("\n");
}

/** The cgroups of the running keepers. A keeper may predate the service, or may have been refused a systemd scope. */
function keeperGroups({ keepers }: StatePaths): string[] {
  const pidFiles = existsSync(keepers) ? readdirSync(keepers).filter((name) => name.endsWith(".pid")) : [];
  return pidFiles.flatMap((name) => cgroupOf(Number(readSystemFile(join(keepers, name)))) ?? []);
}

/** Keepers get cgroups if the daemon is a systemd user unit, and that systemd has the needed controllers. */
function keepersGetCgroups(daemonPid: number): boolean {
  const manager = /^.*\/user@\d+\.service(?=\/)/.exec(cgroupOf(daemonPid) ?? "")?.[0];
  const isUnit = /(^|\0)INVOCATION_ID=/.test(readSystemFile(`/proc/${daemonPid}/environ`));
  return manager !== undefined && isUnit && canLimit(manager);
}
