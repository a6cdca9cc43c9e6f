/** Finds the processes that a run has left behind, by the run's folders in their arguments, variables or working folder. */

import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 10_000;

function processesIn(folders) {
  return (process.platform === "linux" ? readdirSync("/proc") : []).flatMap((pid) => {
    try {
      const [line, variables] = ["cmdline", "environ"].map((name) => readFileSync(`/proc/${pid}/${name}`, "utf8"));
      const traces = line + variables + readlinkSync(`/proc/${pid}/cwd`);
      const isOurs = /^\d+$/.test(pid) && folders.some((folder) => traces.includes(folder));
      return isOurs ? `Process ${pid} was left behind: ${line.replaceAll("\0", " ").slice(0, 200)}` : [];
    } catch {
      // It has ended, or is someone else's.
      return [];
    }
  });
}

/** Call once the run's programs have been stopped. Gives a line for each process that doesn't end by itself. */
export async function leftoversIn(folders) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    // One look misses a process whose parent forks and ends meanwhile.
    const found = new Set([...processesIn(folders), ...processesIn(folders)]);
    if (found.size === 0 || Date.now() > deadline) return [...found];
    await sleep(100);
  }
}
