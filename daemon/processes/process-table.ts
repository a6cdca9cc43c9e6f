/** The system's live processes: from /proc on Linux, from `ps` on other Unix systems. */

import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { readSystemFile } from "./system-files.ts";

const PS_TIMEOUT_MS = 5000;
const MAX_PS_BYTES = 64 * 1024 * 1024;

export interface ProcessEntry {
  pid: number;
  parent: number;
  /** Its session on Linux, its process group elsewhere. */
  group: number;
  /** Its start time, which distinguishes it from any other process with the same pid, even across reboots. */
  birth: string;
  name: string;
  /** Always 1 when the data comes from `ps`. */
  threads: number;
  /** Set only when the data comes from `ps`. */
  residentBytes?: number;
  hasVariable(assignment: string): boolean;
}

/** `recentPid` is a pid that was assigned moments ago. With it, older processes may be left out. */
export function listProcesses(recentPid?: number): ProcessEntry[] {
  if (process.platform !== "linux") return askPs("-ax");
  // Pids rise until they wrap, and /proc/loadavg ends with the latest.
  const lowest = recentPid && Number(readProc("loadavg").split(" ").at(-1)) >= recentPid ? recentPid : 1;
  const pids = readdirSync("/proc").map(Number);
  return pids.flatMap((pid) => (pid >= lowest && readEntry(pid)) || []);
}

/**
 * Whether a sandbox's first process is its only one. It reads the sandbox's own /proc, which is fast on a busy machine.
 */
export function isAloneInSandbox(init: number): boolean {
  try {
    return readdirSync(`/proc/${init}/root/proc`).filter(Number).join() === "1";
  } catch {
    // The sandbox is ending. Only the machine's own process list shows what is left of it.
    return false;
  }
}

export function birthOf(pid: number): string | undefined {
  if (process.platform === "win32") return undefined;
  return (process.platform === "linux" ? readEntry(pid) : askPs(`-p${pid}`)[0])?.birth;
}

let bootId: string | undefined;

function readEntry(pid: number): ProcessEntry | undefined {
  const stat = readProc(`${pid}/stat`);
  const nameEnd = stat.lastIndexOf(")");
  const fields = stat.slice(nameEnd + 2).split(" ");
  if (!stat || fields[0] === "Z" || fields[0] === "X") return undefined;
  bootId ??= readProc("sys/kernel/random/boot_id").trim();
  return {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[3]),
    birth: `${bootId} ${fields[19]}`,
    name: stat.slice(stat.indexOf("(") + 1, nameEnd),
    threads: Number(fields[17]),
    hasVariable: (assignment) => readProc(`${pid}/environ`).split("\0").includes(assignment),
  };
}

const readProc = (file: string) => readSystemFile(`/proc/${file}`);

function askPs(selection: string): ProcessEntry[] {
  let table: string;
  try {
    table = execFileSync("/bin/ps", [selection, "-Eww", "-o", "pid=,ppid=,pgid=,stat=,rss=,lstart=,command="], {
      encoding: "utf8",
      env: { LC_ALL: "C", TZ: "UTC" },
      timeout: PS_TIMEOUT_MS,
      maxBuffer: MAX_PS_BYTES,
    });
  } catch {
    // `ps` fails when no process matches.
    return [];
  }
  return table.split("\n").flatMap((line) => {
    const [pid, parent, group, state, residentKb, ...rest] = line.trim().split(/\s+/);
    if (!state || state.startsWith("Z")) return [];
    const command = rest.slice(5);
    return {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      birth: rest.slice(0, 5).join(" "),
      name: command[0]?.split("/").at(-1) ?? "",
      threads: 1,
      residentBytes: Number(residentKb) * 1024,
      hasVariable: (assignment: string) => command.includes(assignment),
    };
  });
}
