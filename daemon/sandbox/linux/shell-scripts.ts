/** The three small programs between the keeper and a confined command. None has the command or its environment as an argument. */
import { obeyScriptOn } from "../../processes/shell-order.ts";
import type { Tools } from "./tools.ts";

/**
 * The command comes in on descriptor 4, and status messages ("news") go out on 5. bubblewrap reads its filter from 3
 * and writes its pid to 6.
 */
export const DESCRIPTOR_ARGUMENTS = ["--seccomp", "3", "--info-fd", "6"];

/** Runs outside the sandbox. It opens the descriptors itself, because a process on a terminal can't be handed any. */
const OPENER = `exec 3<"$1" 4<"$2" 5>"$3" 6>&5; shift 3; exec "$@"`;
/** Ctrl-C goes to every process on a terminal, and must not end the sandbox. */
const IGNORE_KEYS = "trap '' INT QUIT; ";

/**
 * The sandbox's first process. It outlives the command, so that the keeper can see what was left running and stop it
 * gracefully. The subshell keeps the shell's own messages, such as "Killed", out of the output.
 */
const INIT = `exec 7>&2 2>/dev/null; (exec "$@" 2>&7 7>&-); echo "exit $?" >&5; read -r _ <&4`;

/** The command's own shell. */
const SHELL = [
  `for _s in /proc/self/fd/*; do _s=\${_s##*/}; ((_s > 5)) && exec {_s}>&-; done`,
  "echo ready >&5",
  obeyScriptOn(4, [5]),
].join("; ");

/** `files` are where the opener finds the filter, the command's pipe and the pipe for news. */
export function openerArguments(files: [string, string, string], pty: boolean, rest: string[]): string[] {
  return ["-c", pty ? IGNORE_KEYS + OPENER : OPENER, "sh", ...files, ...rest];
}

export function initCommand({ sh, env, bash }: Tools, pty: boolean): string[] {
  // A shell can't restore a signal that was ignored when it started.
  const restoreKeys = pty ? [env, "--default-signal=INT,QUIT"] : [];
  return [sh, "-c", INIT, "sh", ...restoreKeys, bash, "--norc", "-c", SHELL, "bash"];
}
