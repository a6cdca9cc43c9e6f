/**
 * The cgroups of a keeper that systemd has given a scope of its own. All are beneath that scope: `keeper` holds the keeper,
 * and `jobs` holds one group for each shell. systemd removes them with the scope.
 */
import { mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { readSystemFile } from "./system-files.ts";

const CGROUP_ROOT = "/sys/fs/cgroup";
const CONTROLLERS = ["memory", "pids"];

let jobs: string | undefined;
let serial = 0;
const unwanted = new Set<string>();

/** The folder of a process's group, with cgroup v2. */
export function cgroupOf(pid: number): string | undefined {
  const path = /^0::(.*)$/m.exec(readSystemFile(`/proc/${pid}/cgroup`))?.[1];
  return path && join(CGROUP_ROOT, path);
}

export function canLimit(group: string): boolean {
  const offered = readSystemFile(join(group, "cgroup.controllers")).split(/\s+/);
  return CONTROLLERS.every((controller) => offered.includes(controller));
}

/** Call before the keeper starts any process. Does nothing unless `scope` was made for this keeper. */
export function claimCgroups(keeperId: string, scope = cgroupOf(process.pid)): void {
  if (!scope || basename(scope) !== `farhand-keeper-${keeperId}.scope` || !canLimit(scope)) return;
  const enabling = CONTROLLERS.map((controller) => `+${controller}`).join(" ");
  try {
    for (const name of ["keeper", "jobs"]) mkdirSync(join(scope, name));
    // Move the keeper first: a cgroup that holds a process can't enable controllers for its children.
    writeFileSync(join(scope, "keeper", "cgroup.procs"), String(process.pid));
    for (const group of [scope, join(scope, "jobs")]) writeFileSync(join(group, "cgroup.subtree_control"), enabling);
    jobs = join(scope, "jobs");
  } catch (error) {
    log.warn(`Can't make cgroups in ${scope}: ${messageOf(error)}. Jobs are limited by watching them.`);
  }
}

/** Whether a keeper that runs in `group` has cgroups for its jobs. */
export function hasClaimed(group: string): boolean {
  return basename(group) === "keeper" && canLimit(group);
}

/** Undefined where the keeper has no cgroups. */
export function makeCgroup(): string | undefined {
  if (!jobs) return undefined;
  const group = join(jobs, String(++serial));
  try {
    mkdirSync(group);
    return group;
  } catch (error) {
    log.warn(`Can't make the cgroup ${group}: ${messageOf(error)}. Its job is limited by watching it.`);
    return undefined;
  }
}

export function removeCgroup(group: string | undefined): void {
  if (group) unwanted.add(group);
  for (const each of unwanted) {
    try {
      rmdirSync(each);
      unwanted.delete(each);
    } catch {
      // Its processes are still ending, so a later call removes it. A cgroup that is already gone is forgotten.
      if (!readSystemFile(join(each, "cgroup.events"))) unwanted.delete(each);
    }
  }
}
