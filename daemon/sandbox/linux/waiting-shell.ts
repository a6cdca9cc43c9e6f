import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { readPipe, startPipedShell } from "../../processes/piped-shell.ts";
import { takePipe } from "../../processes/real-pipes.ts";
import type { Shell, ShellOptions } from "../../processes/shell.ts";
import { evalScript, type Order } from "../../processes/shell-order.ts";
import { startTerminalShell } from "../../processes/terminal-shell.ts";
import { DESCRIPTOR_ARGUMENTS, initCommand, openerArguments } from "./shell-scripts.ts";
import { SANDBOX_MARK } from "./sweeper.ts";
import type { Tools } from "./tools.ts";

const READY_TIMEOUT_MS = 30_000;
const MAX_HEARD_LENGTH = 1000;

export interface ShellSetting {
  tools: Tools;
  /** The file with the seccomp filter. */
  filter: string;
  /** The command prefix that enters the scope's namespaces. */
  entrance: string[];
  /** True if `entrance` joins the scope's network. Otherwise the shell gets a network to itself. */
  network: boolean;
  mounts: string[];
  pty: boolean;
  takesInput: boolean;
}

/** A shell in a finished sandbox that has run nothing yet. */
export interface WaitingShell {
  /** The sandbox's first process, as the keeper knows it. */
  pid: number;
  /** Resolves once every process in the sandbox is gone. */
  gone: Promise<unknown>;
  run(order: Order, onOutput: ShellOptions["onOutput"]): Shell;
  discard(): void;
}

/**
 * Sends no command until the sandbox has said "ready", because killing bubblewrap during setup may leave its command
 * running.
 */
export async function startWaitingShell(setting: ShellSetting): Promise<WaitingShell> {
  const [orders, news] = [takePipe(), takePipe()];
  if (!orders || !news) throw new Error("mkfifo doesn't work");
  const orderStream = new Socket({ fd: orders.writer, readable: false, writable: true }).on("error", () => {});
  const newsReader = new NewsReader(news.reader);
  let complaint = "";
  let onOutput: ShellOptions["onOutput"] = (data) => {
    complaint = (complaint + Buffer.from(data)).slice(0, MAX_HEARD_LENGTH);
  };
  let outer: Shell | undefined;
  let pid: number | undefined;
  let ended = false;
  const close = () => {
    // Until bubblewrap ends, neither pid can go to another process.
    if (outer && !ended) kill(pid ?? -outer.pid);
    outer?.close();
    orderStream.destroy();
    newsReader.close();
  };

  const timer = setTimeout(close, READY_TIMEOUT_MS);
  try {
    const own = (descriptor: number) => `/proc/${process.pid}/fd/${descriptor}`;
    const args = openerArguments(
      [setting.filter, own(orders.reader), own(news.writer)],
      setting.pty,
      commandOf(setting),
    );
    const options = {
      file: setting.tools.sh,
      args,
      cwd: "/",
      env: SANDBOX_MARK,
      onOutput: (data: Uint8Array) => onOutput(data),
    };
    const shell = await (setting.pty ? startTerminalShell(options) : startPipedShell(options, setting.takesInput));
    outer = shell;
    const gone = shell.exitCode.finally(() => {
      ended = true;
    });
    pid = await Promise.race([newsReader.ready, gone.then(() => undefined)]);
    if (pid === undefined) {
      close();
      throw new Error(complaint.trim() || `bwrap ended with code ${await gone} before it was ready`);
    }
    const init = pid;
    return {
      pid,
      gone,
      discard: close,
      run(order, output) {
        onOutput = output;
        orderStream.write(evalScript(order));
        return { ...shell, pid: init, isInit: true, exitCode: Promise.race([newsReader.exitCode, gone]), close };
      },
    };
  } catch (error) {
    close();
    throw error;
  } finally {
    clearTimeout(timer);
    closeSync(orders.reader);
    closeSync(news.writer);
  }
}

function commandOf({ tools, entrance, network, mounts, pty }: ShellSetting): string[] {
  return [
    ...entrance,
    tools.bwrap,
    ...["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    ...(network ? [] : ["--unshare-net"]),
    ...["--uid", String(process.getuid?.()), "--gid", String(process.getgid?.())],
    // As root, bubblewrap keeps every capability unless told.
    ...["--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--clearenv", "--chdir", "/"],
    // A new session would cut the job off from its terminal, which is its own.
    ...(pty ? [] : ["--new-session"]),
    ...DESCRIPTOR_ARGUMENTS,
    ...mounts,
    "--",
    ...initCommand(tools, pty),
  ];
}

/**
 * Reads the sandbox's status pipe. A running command can write to the pipe too, and so fake its exit code, but it could
 * choose that code anyway.
 */
class NewsReader {
  readonly ready: Promise<number>;
  readonly exitCode: Promise<number>;
  readonly #stream: Socket;

  constructor(descriptor: number) {
    const awaited = new Map<RegExp, (value: number) => void>();
    const numberIn = (pattern: RegExp) => new Promise<number>((resolve) => awaited.set(pattern, resolve));
    this.ready = numberIn(/"child-pid": (\d+)\D.*^ready$/ms);
    this.exitCode = numberIn(/^exit (\d{1,3})\n/m);
    let heard = "";
    this.#stream = readPipe(descriptor, (data) => {
      heard = (heard + Buffer.from(data)).slice(-MAX_HEARD_LENGTH);
      for (const [pattern, resolve] of awaited) {
        const found = pattern.exec(heard);
        if (found) resolve(Number(found[1]));
      }
    });
  }

  close(): void {
    this.#stream.destroy();
  }
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has just ended.
  }
}
