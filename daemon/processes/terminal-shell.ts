import { boundedStart } from "./bounded-start.ts";
import { makeCgroup, removeCgroup } from "./cgroups.ts";
import { drain, openTerminals, type Shell, type ShellOptions } from "./shell.ts";

const COLUMNS = 120;
const ROWS = 40;
const END_OF_INPUT = "\x04";

/** Starts a shell on a pseudo-terminal of its own. */
export async function startTerminalShell(options: ShellOptions): Promise<Shell> {
  const { spawn } = await import("node-pty");
  const { cwd, env, lineEnv, onOutput } = options;
  const cgroup = makeCgroup();
  const { file, args } = boundedStart(options, cgroup);
  const windows = process.platform === "win32";
  const terminal = spawn(file, args, {
    cwd,
    env: { ...env, ...lineEnv },
    cols: COLUMNS,
    rows: ROWS,
    encoding: null,
  });
  const descriptor = !windows && "fd" in terminal && typeof terminal.fd === "number" ? terminal.fd : undefined;
  const entry = descriptor === undefined ? undefined : { descriptor };
  if (entry) {
    openTerminals.add(entry);
    terminal.onExit(() => openTerminals.delete(entry));
  }
  const reading = terminal.onData((data: string | Buffer) => {
    onOutput(typeof data === "string" ? Buffer.from(data) : data);
    // Drain now: Node treats a short read on a closed terminal as the end, and would lose what is still buffered.
    if (descriptor !== undefined) drain(descriptor, onOutput);
  });
  let midLine = false;
  return {
    // On Windows it is 0 until the terminal has started. A stop then finds the job's processes by their variable.
    pid: terminal.pid,
    cgroup,
    exitCode: new Promise((resolve) => {
      terminal.onExit(({ exitCode, signal }) => resolve(signal ? 128 + signal : exitCode));
    }),
    write(data) {
      if (data.length === 0) return;
      midLine = !/[\r\n]/.test(String.fromCharCode(data.at(-1) ?? 0));
      terminal.write(Buffer.from(data));
    },
    // In the middle of a line, the first Ctrl-D only flushes that line, so a second is needed.
    endInput: () => terminal.write(END_OF_INPUT.repeat(midLine ? 2 : 1)),
    resize: (columns, rows) => terminal.resize(columns, rows),
    close() {
      // A sandbox reports its command's end while the terminal is still open.
      if (entry && openTerminals.has(entry)) drain(entry.descriptor, onOutput);
      reading.dispose();
      removeCgroup(cgroup);
    },
  };
}
