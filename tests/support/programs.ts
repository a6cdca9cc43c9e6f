/** The built commands as separate processes. Free of vitest, because the demo uses it too. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const built = (path) => fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));
export const PROGRAMS = { farhand: built("brain/farhand.js"), "farhand-daemon": built("daemon/farhand-daemon.js") };

/** Resolves with the condition's first truthy value. It looks ever less often, as looking slows what it waits for. */
export async function until(condition, timeoutMs = 90_000) {
  const deadline = performance.now() + timeoutMs;
  for (let gapMs = 10; ; gapMs = Math.min(gapMs * 1.5, 150)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${condition}`);
    await sleep(gapMs);
  }
}

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** The machine's own pids for those that a command has printed, which in a sandbox mean other processes. */
export function hostPids(printed, workingFolder) {
  if (process.platform !== "linux") return printed;
  const found = readdirSync("/proc").flatMap((pid) => {
    try {
      const inner = /^NSpid:.*\s(\d+)$/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
      return readlinkSync(`/proc/${pid}/cwd`) === workingFolder ? [[Number(inner), Number(pid)]] : [];
    } catch {
      // It isn't a process, has ended, or is someone else's.
      return [];
    }
  });
  return printed.flatMap((pid) => new Map(found).get(pid) ?? []);
}

/**
 * One pretend computer: a home, a workspace and a FARHAND_HOME in a temporary folder. The last has a space in its path
 * and is too long for a socket. `close` ends every process started on it. `layout` gives other paths for the three,
 * relative to that folder, `uid` another user to own and run it all, and `install` other programs to run.
 */
export function makeComputer(environment = {}, { layout = {}, uid = undefined, install = (_root) => PROGRAMS } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand-")));
  const [userHome, workspace] = [join(root, layout.userHome ?? "home"), join(root, layout.workspace ?? "work")];
  const home = join(root, layout.home ?? "state folder ".repeat(9).trim());
  for (const folder of [userHome, workspace]) mkdirSync(folder, { recursive: true });
  const { node = process.execPath, ...programs } = install(root);
  if (uid !== undefined) execFileSync("chown", ["-R", `${uid}:${uid}`, root]);
  const env = { PATH: process.env.PATH, SHELL: "/bin/bash", HOME: userHome, FARHAND_HOME: home, ...environment };
  const started = [];

  /** `input` is all of standard input, or "open" to keep `stdin` for the test to write to. */
  function start(program, args, { env: extra = {}, input = "", echo = false } = {}) {
    const child = spawn(node, [programs[program], ...args], {
      env: { ...env, ...extra },
      cwd: workspace,
      uid,
      gid: uid,
    });
    // A command is free to end without reading its input.
    child.stdin.on("error", () => {});
    if (input !== "open") child.stdin.end(input);
    const command = {
      pid: child.pid,
      args,
      stdin: child.stdin,
      stdout: "",
      stderr: "",
      finished: once(child, "close").then(([code]) => ({ code, stdout: command.stdout, stderr: command.stderr })),
      signal: (signal) => child.kill(signal),
      endedByItself: false,
      kill(signal) {
        child.removeListener("exit", noteEnd);
        child.kill(signal);
        return command.finished;
      },
    };
    const noteEnd = () => (command.endedByItself = true);
    child.on("exit", noteEnd);
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (command[name] += text));
    if (echo) for (const name of ["stdout", "stderr"]) child[name].pipe(process[name]);
    started.push(command);
    return command;
  }

  function keeperPids() {
    const folder = join(home, "daemon", "keepers");
    const files = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".pid")) : [];
    return files.map((name) => pidIn(join(folder, name))).filter((pid) => pid && isAlive(pid) && runsIn(home, pid));
  }

  async function close() {
    // Daemons go first, so that none starts another keeper.
    await Promise.all(started.map((command) => command.kill("SIGKILL")));
    const keepers = [...new Set([...keeperPids(), ...startingKeepers(home)])];
    for (const pid of keepers) signalIfAlive(pid, "SIGTERM");
    await until(() => !keepers.some(isAlive));
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  }

  return { root, home, userHome, workspace, env, start, started, keeperPids, close };
}

/** A killed keeper leaves its file behind, and on a busy computer its id soon belongs to another process. */
function runsIn(home, pid) {
  try {
    return (
      process.platform !== "linux" || readFileSync(`/proc/${pid}/environ`, "utf8").includes(`FARHAND_HOME=${home}\0`)
    );
  } catch {
    // It has ended, or is someone else's.
    return false;
  }
}

/** One that a daemon has only just started has no file yet. */
function startingKeepers(home) {
  if (process.platform !== "linux") return [];
  const has = (pid, file, text) => readFileSync(`/proc/${pid}/${file}`, "utf8").includes(text);
  return readdirSync("/proc").flatMap((pid) => {
    try {
      return has(pid, "cmdline", "keeper.js\0") && has(pid, "environ", `FARHAND_HOME=${home}\0`) ? [Number(pid)] : [];
    } catch {
      // It isn't a process, has ended, or is someone else's.
      return [];
    }
  });
}

/** An idle keeper may leave, and take its files along, at any moment. */
function pidIn(path) {
  try {
    return Number(readFileSync(path, "utf8"));
  } catch {
    return undefined;
  }
}

function signalIfAlive(pid, signal) {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just ended by itself.
  }
}
