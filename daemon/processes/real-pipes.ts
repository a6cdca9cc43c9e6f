/**
 * Node gives a child sockets instead of pipes, and on Linux `echo x > /dev/stderr` fails on a socket. A FIFO that is
 * opened and then unlinked is a real pipe. Making FIFOs takes a `mkfifo` process, so they are made in batches.
 */
import { execFileSync } from "node:child_process";
import { constants, openSync, rmSync } from "node:fs";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { programPath } from "./programs.ts";

const BATCH = 64;
const MKFIFO_TIMEOUT_MS = 2000;

export interface Pipe {
  /** Non-blocking. */
  reader: number;
  writer: number;
}

const spare: Pipe[] = [];
/** Windows has no FIFOs. On macOS, a program that waits on one with kqueue is never told that its input has ended. */
let available = process.platform === "linux";

/** Undefined where FIFOs can't be used. The caller closes both ends. */
export function takePipe(): Pipe | undefined {
  if (available && spare.length === 0) makeBatch();
  return spare.pop();
}

function makeBatch(): void {
  const names = Array.from({ length: BATCH }, (_, index) => `${process.pid}-${index}.fifo`);
  try {
    execFileSync("mkfifo", ["-m", "600", ...names], {
      env: { PATH: programPath() },
      stdio: "ignore",
      timeout: MKFIFO_TIMEOUT_MS,
    });
    for (const name of names) {
      const reader = openSync(name, constants.O_RDONLY | constants.O_NONBLOCK);
      spare.push({ reader, writer: openSync(name, constants.O_WRONLY) });
    }
  } catch (error) {
    available = false;
    log.warn(`Can't make pipes, so a command's two streams may arrive out of order: ${messageOf(error)}.`);
  } finally {
    for (const name of names) rmSync(name, { force: true });
  }
}
