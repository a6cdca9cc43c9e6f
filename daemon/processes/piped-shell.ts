import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { type OnReadOpts, Socket, type SocketConstructorOpts } from "node:net";
import { constants, devNull } from "node:os";
import { boundedStart } from "./bounded-start.ts";
import { makeCgroup, removeCgroup } from "./cgroups.ts";
import { takePipe } from "./real-pipes.ts";
import { drain, openTerminals, readBuffer, type Shell, type ShellOptions } from "./shell.ts";

/** How long to wait for the last output after exit, when there is no FIFO to drain. */
const LAST_OUTPUT_MS = 200;

/** Starts a shell in its own session, with standard output and standard error on one pipe. */
export async function startPipedShell(options: ShellOptions, takesInput: boolean): Promise<Shell> {
  const { cwd, env, lineEnv, onOutput } = options;
  const cgroup = makeCgroup();
  const { file, args } = boundedStart(options, cgroup);
  const outputPipe = takePipe();
  const inputPipe = takesInput ? takePipe() : undefined;
  const output = outputPipe && readPipe(outputPipe.reader, onOutput);
  const ownInput = inputPipe && new Socket({ fd: inputPipe.writer, readable: false, writable: true });

  let child: ChildProcess;
  try {
    const sink = outputPipe?.writer ?? "pipe";
    child = spawn(file, args, {
      cwd,
      env: { ...env, ...lineEnv },
      stdio: [inputPipe?.reader ?? (takesInput ? "pipe" : "ignore"), sink, sink, ...coverTerminals()],
      detached: process.platform !== "win32",
      windowsHide: true,
    });
    await once(child, "spawn");
  } catch (error) {
    output?.destroy();
    ownInput?.destroy();
    removeCgroup(cgroup);
    throw error;
  } finally {
    if (outputPipe) closeSync(outputPipe.writer);
    if (inputPipe) closeSync(inputPipe.reader);
  }

  const input = ownInput ?? child.stdin;
  // A command is free to close its input without reading it.
  input?.on("error", () => {});
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", onOutput);
  return {
    pid: child.pid ?? 0,
    cgroup,
    exitCode: exitCodeOf(child),
    write: (data) => input?.write(data),
    endInput: () => input?.write("", () => input.destroy()),
    close() {
      if (outputPipe && !output?.destroyed) drain(outputPipe.reader, onOutput);
      for (const stream of [input, output, child.stdout, child.stderr]) stream?.destroy();
      removeCgroup(cgroup);
    },
  };
}

let nothing: number | undefined;

/**
 * The stdio entries from descriptor 3 up. They replace each open terminal with the null device, so that no command can
 * type into another's terminal.
 */
export function coverTerminals(): (number | "ignore")[] {
  const descriptors: (number | "ignore")[] = [];
  for (const { descriptor } of openTerminals) {
    nothing ??= openSync(devNull, "r");
    descriptors[descriptor] = nothing;
  }
  return Array.from(descriptors.slice(3), (entry) => entry ?? "ignore");
}

function exitCodeOf(child: ChildProcess): Promise<number> {
  return new Promise((resolve) => {
    child.on("exit", (code, signal) => {
      const finish = () => resolve(code ?? 128 + (signal ? constants.signals[signal] : 0));
      if (!child.stdout) return finish();
      child.on("close", finish);
      setTimeout(finish, LAST_OUTPUT_MS);
    });
  });
}

/** Reads into one buffer, so that a flood allocates nothing. */
export function readPipe(fd: number, onOutput: ShellOptions["onOutput"]): Socket {
  const options: SocketConstructorOpts & { onread: OnReadOpts } = {
    fd,
    readable: true,
    writable: false,
    onread: {
      buffer: readBuffer,
      callback(count) {
        onOutput(readBuffer.subarray(0, count));
        return true;
      },
    },
  };
  // A failed read ends the output, and the command then meets a closed pipe.
  return new Socket(options).on("error", () => {});
}
