/** Reading the kernel's own files, in /proc and /sys. */
import { readFileSync } from "node:fs";

/** Empty if the file can't be read: its process has gone or is someone else's, or this isn't Linux. */
export function readSystemFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** The number on the line that starts with `name`, as in "MemTotal: 16 kB" or "oom_kill 1". */
export function numberIn(text: string, name: string): number | undefined {
  const found = new RegExp(`^${name}:?\\s+(\\d+)`, "m").exec(text);
  return found ? Number(found[1]) : undefined;
}

/** How many threads the whole machine runs. Zero where the system doesn't say. */
export const threadsOnMachine = () => Number(/\/(\d+)/.exec(readSystemFile("/proc/loadavg"))?.[1] ?? 0);
