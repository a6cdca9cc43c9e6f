import { existsSync, readSync } from "node:fs";
import { delimiter, join } from "node:path";
import { findGitBash, inVariables } from "./git-bash.ts";

/** More than a pipe or a terminal buffers, but small enough that endless output can't keep the keeper from a stop. */
const MAX_DRAIN_BYTES = 1024 * 1024;

/** Shared by all commands: output is written to the spool before the next read. */
export const readBuffer = Buffer.allocUnsafe(64 * 1024);

/** The keeper's ends of its open terminals. node-pty leaves them inheritable, and Node can't change that. */
export const openTerminals = new Set<{ descriptor: number }>();

export interface ShellOptions {
  file: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
  /** More variables, which carry the line to the shell on Windows. */
  lineEnv?: Record<string, string>;
  /** RLIMIT_NPROC, on Linux. */
  threadCap?: number | undefined;
  /** The data is valid only during the call. */
  onOutput(data: Uint8Array): void;
}

/** A started shell, on pipes or on a terminal. */
export interface Shell {
  pid: number;
  /** Whether `pid` is a sandbox's first process. That isn't part of the command, but killing it ends the command. */
  isInit?: boolean;
  /** The folder of its own cgroup, which lasts until `close`. */
  cgroup?: string | undefined;
  /** Death by a signal is 128 plus its number. */
  exitCode: Promise<number>;
  write(data: Uint8Array): void;
  endInput(): void;
  /** Only on a terminal. */
  resize?(columns: number, rows: number): void;
  /** Delivers any remaining output, and releases all resources. */
  close(): void;
}

let bash: string | undefined;

export function shellInvocation(command: string): Pick<ShellOptions, "file" | "args" | "lineEnv"> {
  // Only Linux gives a shell one pipe for both streams. Two would deliver them out of order.
  const line = process.platform === "linux" ? command : `exec 2>&1; ${command}`;
  if (process.platform === "win32") {
    const { args, env } = inVariables(line);
    return { file: findGitBash(), args, lineEnv: env };
  }
  const folders = [...(process.env.PATH?.split(delimiter) ?? []), "/bin"];
  bash ??= folders.map((folder) => join(folder, "bash")).find((path) => existsSync(path));
  // Without --norc, bash reads ~/.bashrc whenever it thinks that its input is a network connection.
  return bash ? { file: bash, args: ["--norc", "-c", "--", line] } : { file: "/bin/sh", args: ["-c", "--", line] };
}

/** Reads what a non-blocking descriptor holds right now. */
export function drain(descriptor: number, onOutput: ShellOptions["onOutput"]): void {
  for (let total = 0; total < MAX_DRAIN_BYTES; ) {
    let count: number;
    try {
      count = readSync(descriptor, readBuffer);
    } catch {
      // Nothing more for now (EAGAIN), or the terminal has closed (EIO).
      return;
    }
    if (count === 0) return;
    total += count;
    onOutput(readBuffer.subarray(0, count));
  }
}
