/** Commands that a shell runs on Linux before the job's own, so that kernel limits apply to all that it starts. */
import { join } from "node:path";
import type { ShellOptions } from "./shell.ts";

/** When memory runs out, the kernel then picks a job's process before the keeper or the owner's own programs. */
export const FIRST_TO_GO = "{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null";

/** Sets RLIMIT_NPROC, which is -u in bash and -p in dash. It fails only if the current limit is already lower. */
export const capThreads = (most: number) => `{ ulimit -u ${most} || ulimit -p ${most}; } 2>/dev/null`;

/** Wraps the program in `options` in a shell that sets the limits and then execs it, so the pid stays the same. */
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
