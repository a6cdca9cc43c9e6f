import { mkdirSync } from "node:fs";
import { tryLock } from "../../common/lock.ts";
import { Problem } from "../../common/problem.ts";
import { brainFiles } from "../settings/files.ts";

/** Keeps a second brain or Watchdog, or a restore, out of this home for as long as the process lives. */
export function lockHome(home: string, as: "brain" | "watchdog"): void {
  const { folder, lock, watchdogLock } = brainFiles(home);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const attempt = tryLock(as === "brain" ? lock : watchdogLock);
  if (attempt.held) return;
  throw new Problem(
    `A ${as === "brain" ? "brain" : "Watchdog"} is already running on ${home}${attempt.holderPid ? ` as process ${attempt.holderPid}` : ""}.`,
    "Stop it first, or give this one another FARHAND_HOME.",
  );
}
