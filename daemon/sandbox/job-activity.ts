/**
 * Records when a sandbox's processes ran and wrote, from the counters that Linux keeps. No system says who made a file, but
 * these can show that a job didn't. Where a counter is missing, the job may have done anything.
 */
import { readdirSync, readFileSync, statfsSync } from "node:fs";
import { onDisk } from "../policy/raw-path.ts";
import type { Shell, ShellOptions } from "../processes/shell.ts";
import { numberIn } from "../processes/system-files.ts";

/** Pauses between samples. A job with many threads takes longer to sample, so it is sampled less often. */
const PAUSE_MS = { first: 25, usual: 200, perThread: 10 };
const MAX_SAMPLES = 3000;
const SAMPLES_COMPARED = 4;
const MAX_THREADS = 1000;
/**
 * How far the counters can lag. The kernel updates a thread's run time at each tick. It timestamps a write before it
 * counts it, and may run other threads in between.
 */
const COUNTED_AFTER_MS = { running: 30, writing: 1000 };
const [EXT4, TMPFS] = [0xef53, 0x01021994];
/** In /proc/PID/stat, counted from the field after the name. */
const FIELD = { parent: 1, faults: 7, childrensFaults: 8, ignoredSignals: 30 };
const SIGCHLD_BIT = 1 << 16;

/** A process's counters include those of the children that it has reaped. */
interface Counters {
  ranNs: number;
  /** Bytes written to disks. */
  stored: number;
  /** Bytes written to anything. `sentElsewhere` leaves out the job's output. */
  sent: number;
  sentElsewhere: number;
  /** Pages of memory that were touched for the first time. */
  faults: number;
}

interface Sample extends Counters {
  began: number;
  ended: number;
}

interface Tally {
  /** The bytes of output so far. */
  printed: number;
  /** How many threads the last sample read, even if it failed. */
  threads: number;
}

export class JobActivity {
  readonly #samples: Sample[] = [];
  #init: number | undefined;
  readonly #tally: Tally = { printed: 0, threads: 0 };
  #timer: NodeJS.Timeout | undefined;

  /** Starts the job, and follows it until its shell is closed. */
  async follow(start: (onOutput: ShellOptions["onOutput"]) => Promise<Shell>, onOutput: ShellOptions["onOutput"]) {
    const shell = await start((data) => {
      this.#tally.printed += data.length;
      onOutput(data);
    });
    if (!shell.isInit) return shell;
    this.#init = shell.pid;
    this.#sampleAfter(PAUSE_MS.first);
    const close = () => {
      clearTimeout(this.#timer);
      const last = this.#sample();
      // Closing ends every process, so the last sample stays true.
      if (last) last.began = Number.POSITIVE_INFINITY;
      this.#init = undefined;
      shell.close();
    };
    return { ...shell, close };
  }

  /** Whether none of the job's threads ran at that time. */
  sleptAt(time: number): boolean {
    const until = time + COUNTED_AFTER_MS.running;
    const [before, after] = this.#around(time, until);
    return after !== undefined && after.began > until && after.ranNs > 0 && after.ranNs === before?.ranNs;
  }

  /** Whether the job can't have written this many bytes to `path` between the two times. */
  wroteLessThan(bytes: number, path: string, from: number, until: number): boolean {
    const [before, after] = this.#around(from, until + COUNTED_AFTER_MS.writing);
    if (!before || before.stored !== after?.stored) return false;
    const { type } = statfsSync(onDisk(path));
    if (type === EXT4) return true;
    // Other file systems may not update `stored`. A copy that shares blocks counts as `sent`, and seccomp refuses
    // reflinks. On tmpfs, a write through a memory mapping shows only as a page fault.
    if (type === TMPFS && before.faults !== after.faults) return false;
    const sent = after.sent - before.sent;
    if (sent >= 0 && sent < bytes) return true;
    // Output that the keeper has yet to read counts as sent elsewhere, so the lowest of several samples is the true one.
    const lowest = (samples: Sample[]) => Math.min(...samples.map(({ sentElsewhere }) => sentElsewhere));
    const earlier = this.#samples.slice(0, this.#samples.indexOf(before) + 1).slice(-SAMPLES_COMPARED);
    return lowest(earlier) === lowest(this.#samples.slice(this.#samples.indexOf(after)));
  }

  #around(from: number, until: number): [Sample | undefined, Sample | undefined] {
    const before = this.#samples.findLast(({ ended }) => ended < from);
    return [before, before && (this.#samples.find(({ began }) => began > until) ?? this.#sample())];
  }

  #sampleAfter(pauseMs: number): void {
    this.#timer = setTimeout(() => {
      this.#sample();
      const longest = Math.max(PAUSE_MS.usual, PAUSE_MS.perThread * this.#tally.threads);
      this.#sampleAfter(Math.min(2 * pauseMs, longest));
    }, pauseMs).unref();
  }

  #sample(): Sample | undefined {
    const began = Date.now();
    const read = () =>
      this.#init === undefined ? undefined : countersIn(`/proc/${this.#init}/root/proc`, this.#tally);
    // A process may end while it is being read.
    const counters = read() ?? read();
    if (!counters) return undefined;
    if (this.#samples.push({ ...counters, began, ended: Date.now() + 1 }) > MAX_SAMPLES) this.#samples.shift();
    return this.#samples.at(-1);
  }
}

/** `proc` is the sandbox's own /proc, which lists its processes and no others. */
function countersIn(proc: string, tally: Tally): Counters | undefined {
  const read = (name: string) => readFileSync(`${proc}/${name}`, "latin1");
  let [ranNs, stored, sent, faults] = [0, 0, 0, 0];
  tally.threads = 0;
  try {
    for (const pid of readdirSync(proc).filter((name) => /^\d+$/.test(name))) {
      const fields = read(`${pid}/stat`)
        .replace(/^.*\) /s, "")
        .split(" ");
      // The keeper's own `mount` has its parent outside the sandbox.
      if (pid !== "1" && fields[FIELD.parent] === "0") continue;
      const io = read(`${pid}/io`);
      // If a process ignores SIGCHLD, its children's counters are lost when they exit.
      if (Number(fields[FIELD.ignoredSignals]) & SIGCHLD_BIT) return undefined;
      stored += numberIn(io, "write_bytes") ?? Number.NaN;
      sent += numberIn(io, "wchar") ?? Number.NaN;
      faults += Number(fields[FIELD.faults]) + Number(fields[FIELD.childrensFaults]);
      for (const thread of readdirSync(`${proc}/${pid}/task`)) {
        if (++tally.threads > MAX_THREADS) return undefined;
        ranNs += Number.parseInt(read(`${pid}/task/${thread}/schedstat`), 10);
      }
    }
  } catch {
    // A process has just ended, or keeps its counters private.
    return undefined;
  }
  return tally.threads > 0 ? { ranNs, stored, sent, sentElsewhere: sent - tally.printed, faults } : undefined;
}
