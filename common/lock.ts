import { readFileSync, writeFileSync } from "node:fs";
import { DatabaseSync } from "@photostructure/sqlite";
import { messageOf } from "./problem.ts";

export type LockAttempt = { held: true; release(): void } | { held: false; holderPid: number | undefined };

/** Keeps a reference to every held lock. Garbage collection of a handle would release its lock. */
const handles = new Set<unknown>();

/**
 * Takes a lock that the system releases when this process ends, however it ends.
 * Node has no file locks of its own; SQLite's work on every platform.
 */
export function tryLock(path: string): LockAttempt {
  const handle = new DatabaseSync(path, { timeout: 250 });
  try {
    handle.exec("pragma journal_mode = memory; begin exclusive");
  } catch (error) {
    handle.close();
    if (!messageOf(error).includes("locked")) throw error;
    return { held: false, holderPid: readPid(path) };
  }
  handles.add(handle);
  try {
    writeFileSync(`${path}.pid`, String(process.pid));
  } catch {
    // A daemon or a Watchdog must be able to start on a full disk. The lock works without the pid file.
  }
  return {
    held: true,
    release() {
      if (handles.delete(handle)) handle.close();
    },
  };
}

function readPid(path: string): number | undefined {
  try {
    return Number(readFileSync(`${path}.pid`, "utf8")) || undefined;
  } catch {
    // The holder has the lock and hasn't written its id yet.
    return undefined;
  }
}
