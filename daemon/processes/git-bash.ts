/** The shell of jobs on Windows: the bash that comes with Git for Windows. */
import { execFile, execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { win32 } from "node:path";
import { promisify } from "node:util";
import { Problem } from "../../common/problem.ts";
import { findProgram } from "./programs.ts";

const TIMEOUT_MS = 5000;
/** Splits a command line into pieces, because Windows limits a variable to 32,767 UTF-16 units. */
const PIECE = /.{1,16000}/gsu;

let found: string | undefined;

/** Never the bash.exe on the PATH, which is usually WSL's and would run the job in another system. */
export function findGitBash(): string {
  found ??= gitBashBeside(askGit());
  return found;
}

/** Git knows where it is installed, even behind a package manager's shim. */
function askGit(): string | undefined {
  const git = findProgram("git");
  return git && execFileSync(git, ["--exec-path"], { encoding: "utf8", timeout: TIMEOUT_MS, windowsHide: true });
}

/** `execPath` is git's, such as C:/Program Files/Git/mingw64/libexec/git-core. */
export function gitBashBeside(execPath: string | undefined, exists: (path: string) => boolean = existsSync): string {
  // Unlike usr\bin\bash.exe, this one puts sed, curl and the rest on the PATH.
  const bash = execPath && win32.join(execPath.trim(), "../../../bin/bash.exe");
  if (bash && exists(bash)) return bash;
  throw new Problem(
    `On Windows, jobs run in Git Bash, and ${bash ? `this git has no ${bash}` : "git isn't on the PATH"}.`,
    "Install Git for Windows with `winget install Git.Git`. Then run `farhand-daemon install` in a new terminal.",
  );
}

/**
 * Git Bash halves the backslashes in an argument from a Windows program, and silently cuts it at 8 kB. So the command
 * line is passed in environment variables, which are unset before it runs.
 */
export function inVariables(line: string): { args: string[]; env: Record<string, string> } {
  const env = Object.fromEntries((line.match(PIECE) ?? []).map((piece, at) => [`JOB_LINE_${at}`, piece]));
  const names = Object.keys(env);
  return {
    args: ["--norc", "-c", `eval -- "unset ${names.join(" ")}; ${names.map((name) => `$${name}`).join("")}"`],
    env,
  };
}

/** Prints the Windows pid of each process that has the variable $MARK, or whose parent has. It runs in /proc. */
export const LIST_MARKED = `marked=" "
for p in [0-9]*; do
  while IFS= read -r -d "" variable; do [ "$variable" = "$MARK" ] && marked="$marked$p "; done < $p/environ
done
for p in [0-9]*; do
  read -r parent < $p/ppid && [[ $marked == *" $p "* || $marked == *" $parent "* ]] && read -r pid < $p/winpid && echo $pid
done
exit 0`;

/**
 * Finds a job's processes through Git Bash's /proc. When one Git Bash program starts another, Windows loses the link
 * from parent to child, so `taskkill /t` alone would miss a server started by `npm start`. That /proc keeps the link,
 * but doesn't show the variables of a native Windows program.
 */
export async function markedProcesses(mark: string): Promise<number[]> {
  const { args, env } = inVariables(`cd /proc || exit\n${LIST_MARKED}`);
  const options = { env: { ...process.env, ...env, MARK: mark }, timeout: TIMEOUT_MS, windowsHide: true };
  const { stdout } = await promisify(execFile)(findGitBash(), args, options);
  return stdout.match(/^\d+$/gm)?.map(Number) ?? [];
}
