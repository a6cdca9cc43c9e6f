import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { markedProcesses } from "./git-bash.ts";
import { isAloneInSandbox, listProcesses, type ProcessEntry } from "./process-table.ts";

/** In every command's environment, so that a process which leaves its session and its parent is still found. */
export const TREE_VARIABLE = "JOB_TREE_ID";
const POLL_MS = 40;
/** A process that outlasts KILL this long is stuck in the kernel, or isn't ours to kill. */
const KILL_WAIT_MS = 3000;
/** Pids can't wrap all the way around in this time. */
const RECENT_MS = 1000;

export const treeIdOf = (keeperId: string, jobId: string) => `${keeperId}.${jobId}`;

/** Every process that a command has started: its session, any process with its tree id, and their descendants. */
export class ProcessTree {
  readonly #mark: string;
  readonly #leader: number | undefined;
  readonly #isInit: boolean;
  readonly #recentUntil: number;
  /** Start times of known members, by pid. A process stays a member after its parent has died. */
  #known = new Map<number, string>();

  /**
   * `leader` must certainly be the command's shell, and not a later process that reused its pid. With `isInit` it is
   * instead the first process of a sandbox, which adopts every orphan there and isn't a member itself.
   */
  constructor(treeId: string, leader: number | undefined, { justStarted = false, isInit = false } = {}) {
    this.#isInit = isInit;
    this.#mark = `${TREE_VARIABLE}=${treeId}`;
    this.#leader = leader;
    this.#recentUntil = justStarted ? performance.now() + RECENT_MS : 0;
  }

  /** `listed` lets several trees share one listing of the system's processes. */
  members(listed?: ProcessEntry[]): ProcessEntry[] {
    if (process.platform === "win32") return [];
    if (!listed && this.#isInit && this.#leader && isAloneInSandbox(this.#leader)) return [];
    const table = listed ?? listProcesses(performance.now() < this.#recentUntil ? this.#leader : undefined);
    const others = new Set(table.filter(({ pid }) => pid !== process.pid));
    const members: ProcessEntry[] = [];
    const claim = (belongs: (entry: ProcessEntry) => boolean) => {
      for (const entry of others) if (belongs(entry) && others.delete(entry)) members.push(entry);
    };
    claim(({ pid, group, birth }) => pid === this.#leader || group === this.#leader || this.#known.get(pid) === birth);
    if (!this.#isInit) claim((entry) => entry.hasVariable(this.#mark));
    // The loop also visits the members that it adds.
    for (const { pid } of members) claim(({ parent, group }) => parent === pid || group === pid);
    this.#known = new Map(members.map(({ pid, birth }) => [pid, birth]));
    return this.#isInit ? members.filter(({ pid }) => pid !== this.#leader) : members;
  }

  /** On Windows, the tree is these processes and their descendants. If Git Bash fails, only the shell is returned. */
  async rootsOnWindows(): Promise<number[]> {
    const marked = await markedProcesses(this.#mark).catch(() => []);
    return this.#leader ? [this.#leader, ...marked] : marked;
  }

  /** Waits up to `ms` for the tree to end, sending `signal` on each poll if it is given. Returns what is left. */
  async settle(ms: number, signal?: NodeJS.Signals): Promise<ProcessEntry[]> {
    const deadline = performance.now() + ms;
    for (let pause = 2; ; pause = Math.min(pause * 2, POLL_MS)) {
      const members = this.members();
      if (members.length === 0 || performance.now() >= deadline) return members;
      if (signal) send(members, signal);
      await sleep(pause);
    }
  }

  /** Sends KILL with no grace period, for a tree that does harm while it runs. Returns the survivors. */
  async kill(): Promise<ProcessEntry[]> {
    if (process.platform === "win32") return this.end(0);
    // Signal the sandbox's first process or the whole group, to catch processes that fork too fast to be listed.
    if (this.#leader) send([{ pid: this.#isInit ? this.#leader : -this.#leader }], "SIGKILL");
    return this.settle(KILL_WAIT_MS, "SIGKILL");
  }

  /** TERM, then KILL after the grace period. Returns the processes that survived even that. */
  async end(graceMs: number): Promise<ProcessEntry[]> {
    if (process.platform === "win32") {
      await taskkill(await this.rootsOnWindows());
      return [];
    }
    const members = this.members();
    send(members, "SIGTERM");
    // A suspended process acts on TERM only once it runs.
    send(members, "SIGCONT");
    await this.settle(graceMs);
    return this.settle(KILL_WAIT_MS, "SIGKILL");
  }
}

function send(members: { pid: number }[], signal: NodeJS.Signals): void {
  for (const { pid } of members) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has just ended, or belongs to another user and will be reported as a survivor.
    }
  }
}

async function taskkill(pids: number[]): Promise<void> {
  if (pids.length === 0) return;
  const args = [...pids.flatMap((pid) => ["/pid", String(pid)]), "/t", "/f"];
  await new Promise((resolve) => {
    execFile("taskkill", args, { windowsHide: true, timeout: KILL_WAIT_MS }, resolve);
  });
}
