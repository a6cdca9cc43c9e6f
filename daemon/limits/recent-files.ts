import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { unlessGone } from "./open-files.ts";

const MAX_SEARCH_MS = 300;

export interface RecentFiles {
  bytes: number;
  files: number;
  /** False if the search ran out of time. */
  isComplete: boolean;
}

/** Adds up the files on one device that have changed since a time, nearest to the folders first. */
export async function recentFiles(folders: string[], device: number, since: number): Promise<RecentFiles> {
  const deadline = performance.now() + MAX_SEARCH_MS;
  const found = { bytes: 0, files: 0 };
  const queue = new Set(folders);
  for (const folder of queue) {
    for (const name of unlessGone(() => readdirSync(folder)) ?? []) {
      if (performance.now() > deadline) return { ...found, isComplete: false };
      const stats = unlessGone(() => lstatSync(join(folder, name)));
      if (stats?.dev !== device) continue;
      if (stats.isDirectory()) queue.add(join(folder, name));
      if (stats.ctimeMs < since) continue;
      found.files++;
      found.bytes += process.platform === "win32" ? stats.size : stats.blocks * 512;
    }
    await yieldToOthers();
  }
  return { ...found, isComplete: true };
}
