/**
 * Kills the sandboxes that a keeper was still building when it ended. Bubblewrap's `--die-with-parent` misses those.
 * Its second process asks to die with its parent only after setup, and waits for ever if the first process dies before
 * releasing it.
 */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { log } from "../../../common/log.ts";
import { coverTerminals } from "../../processes/piped-shell.ts";
import { SYSTEM_PATH } from "./tools.ts";

/** The whole environment of each bubblewrap that must end with this process. */
export const SANDBOX_MARK = { SANDBOX_OF: randomUUID() };

/**
 * The script's input closes when the keeper ends. It scans several times, because a process may fork between being
 * found and being killed.
 */
const SCRIPT = `read -r _; cd /proc
for pause in 0.1 0.5 0; do
  for file in $(grep -lsF "$1" [0-9]*/environ); do kill -KILL "\${file%/*}"; done
  sleep $pause
done`;

/** Call once, before the first sandbox is built. */
export function startSweeper(): void {
  spawn("sh", ["-c", SCRIPT, "sweeper", `SANDBOX_OF=${SANDBOX_MARK.SANDBOX_OF}`], {
    cwd: "/",
    env: { PATH: SYSTEM_PATH },
    stdio: ["pipe", "ignore", "ignore", ...coverTerminals()],
    detached: true,
  })
    .on("error", (error) => log.warn(`Half-built sandboxes may outlive this keeper: ${error.message}.`))
    .unref();
}
