/** What a shell does to itself on Linux before its command runs, so that the kernel bounds all that it starts. */
import { join } from "node:path";
import type { ShellOptions } from "./shell.ts";

/** When memory runs out, the kernel then picks a job's process before the keeper or the owner's own programs. */
export const FIRST_TO_GO = "{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null";

/** Sets RLIMIT_NPROC, which bash calls -u and dash -p. It fails only where the present limit is lower. */
export const capThreads = (most: number) => `{ ulimit -u ${most} || ulimit -p ${most}; } 2>/dev/null`;

/** The program to start in place of the one in `options`. It becomes that one, with the same pid. */
export function boundedStart(options: ShellOptions, cgroup: string | undefined): Pick<ShellOptions, "file" | "args"> {
  const { file, args, threadCap } = options;
  const steps = [
    ...(cgroup ? ['{ echo 0 >"$0"; } 2>/dev/null'] : []),
    ...(threadCap ? [FIRST_TO_GO, capThreads(threadCap)] : []),
  ];
  if (steps.length === 0) return { file, args };
  const members = cgroup ? join(cgroup, "cgroup.procs") : "sh";
  return { file: "/bin/sh", args: ["-c", `${steps.join("; ")}; exec "$@"`, members, file, ...args] };
}
