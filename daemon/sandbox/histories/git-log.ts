/**
 * A file in a job's /tmp that says which repositories the job opens. Git itself writes there, through GIT_TRACE_SETUP,
 * before it prints anything. The gate in `git-gate.ts` writes its questions there too.
 */
import { randomUUID } from "node:crypto";
import { closeSync, constants, type FSWatcher, fstatSync, openSync, readSync, watch, writeSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { fromLatin1 } from "../../policy/raw-path.ts";
import { removeSync } from "../../processes/remove.ts";
import type { Place } from "../view/view.ts";

export const LOG_VARIABLE = "JOB_GIT_LOG";
export const LOG_PREFIX = ".farhand-git-";
/** The gate sends this instead of a path when git has made a clone. */
export const CLONED = "cloned";
/** Polling covers a system that has no watches left, and a log file that has been replaced. */
const CHECK_EVERY_MS = 250;
const CHUNK_BYTES = 2 ** 16;
const MAX_READ_BYTES = 32 * 2 ** 20;
/** The log is replaced at this size. Otherwise a job that runs git for days would fill the disk. */
const MAX_FILE_BYTES = 2 ** 20;
const MAX_UNPAIRED = 64;
const SETUP = /^(\d\d:.*? )?setup: (git_common_dir: |cwd: |chdir from '.*' to ')(.*?)'?$/;
/** In the path, the byte 1 stands for a line break. */
const QUESTION = /^ask ([\d-]{1,20}) (.+)/s;
/** The job may have put a link or a pipe in a file's place. */
const WARILY = constants.O_NOFOLLOW | constants.O_NONBLOCK;
const chunk = Buffer.alloc(CHUNK_BYTES);

/** Each path is as the job sees it, and names a git folder or a checkout. */
interface Listener {
  /** `isHarmless`: the command prints nothing of old commits. */
  opened(path: string, isHarmless: boolean): void;
  /** Gives the reason if git must not run. */
  ask(path: string): Promise<string | undefined>;
  /** The gate lets `git clone` exit when this resolves. */
  cloned(): Promise<void>;
}

interface OpenLog {
  descriptor: number;
  offset: number;
}

export class GitLog {
  readonly environment: Record<string, string>;
  readonly #file: string;
  readonly #listener: Listener;
  /**
   * The logs stay open, so no line is lost if the job removes one. A git process may still be writing to the `replaced`
   * log.
   */
  #logs: { current?: OpenLog; replaced?: OpenLog } = {};
  /**
   * Git logs its git folder in one line, and the folder that this is relative to in a later one. Lines from concurrent
   * processes are interleaved.
   */
  #unpaired = { folders: [] as string[], count: 0 };
  #watcher: FSWatcher | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(tmp: Place, listener: Listener) {
    const name = `${LOG_PREFIX}${Date.now()}-${randomUUID()}.log`;
    this.#file = join(tmp.source, name);
    this.#listener = listener;
    this.environment = { [LOG_VARIABLE]: join(tmp.path, name), GIT_TRACE_SETUP: join(tmp.path, name) };
  }

  start(): void {
    this.#timer = setInterval(() => this.read(), CHECK_EVERY_MS).unref();
    this.#open();
  }

  /** Tells the listener of all that has been written since the last call. */
  read(): void {
    if (!this.#timer) return;
    for (const log of Object.values(this.#logs)) this.#readOn(log);
    const { current } = this.#logs;
    if (current && this.#isInPlace(current)) {
      if (current.offset < MAX_FILE_BYTES) return;
      remove(this.#file);
    }
    this.#open();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#watcher?.close();
    for (const { descriptor } of Object.values(this.#logs)) closeSync(descriptor);
    this.#logs = {};
    remove(this.#file);
  }

  #isInPlace({ descriptor }: OpenLog): boolean {
    let inode: number | undefined;
    whileOpen(this.#file, constants.O_RDONLY, (named) => {
      inode = fstatSync(named).ino;
    });
    return inode === fstatSync(descriptor).ino;
  }

  /** Git makes the file too if it is missing, so it may have lines already. */
  #open(): void {
    try {
      const log = {
        descriptor: openSync(this.#file, constants.O_RDONLY | constants.O_CREAT | WARILY, 0o600),
        offset: 0,
      };
      const { current, replaced } = this.#logs;
      if (replaced) closeSync(replaced.descriptor);
      this.#logs = { ...(current && { replaced: current }), current: log };
      this.#watcher?.close();
      this.#watcher = watch(this.#file, { persistent: false }, () => this.read()).on("error", () => {});
    } catch {
      // The disk is full, the job has put a link there, or the system has no watches left. The timer still reads.
    }
    for (const log of Object.values(this.#logs)) this.#readOn(log);
  }

  #readOn(log: OpenLog): void {
    const stats = fstatSync(log.descriptor);
    if (stats.size < log.offset) log.offset = 0;
    const end = stats.isFile() ? Math.min(stats.size, log.offset + MAX_READ_BYTES) : 0;
    while (log.offset < end) {
      const bytes = chunk.subarray(0, readSync(log.descriptor, chunk, 0, CHUNK_BYTES, log.offset));
      const whole = bytes.lastIndexOf("\n") + 1 || (bytes.length === CHUNK_BYTES ? CHUNK_BYTES : 0);
      if (whole === 0) return;
      log.offset += whole;
      for (const line of bytes.toString("latin1", 0, whole).split("\n")) this.#take(fromLatin1(line));
    }
  }

  #take(line: string): void {
    const [, id, written] = QUESTION.exec(line) ?? [];
    const asked = written?.replaceAll("\x01", "\n");
    const answering =
      asked === CLONED ? this.#listener.cloned() : asked?.startsWith("/") ? this.#listener.ask(asked) : undefined;
    void answering?.then((refusal) => this.#answer(`${this.#file}-${id}`, refusal ?? "ok"));
    const [, time, kind, path = ""] = SETUP.exec(line) ?? [];
    const { folders, count } = this.#unpaired;
    if (kind === "git_common_dir: ")
      this.#unpaired = { folders: [...folders, path].slice(-MAX_UNPAIRED), count: count + 1 };
    else if (kind && isAbsolute(path)) {
      // A clone names only the checkout that it has made.
      for (const folder of kind === "cwd: " ? folders : [""]) this.#listener.opened(resolve(path, folder), !time);
      if (kind === "cwd: ") this.#unpaired = count > 1 ? { folders, count: count - 1 } : { folders: [], count: 0 };
    }
  }

  #answer(pipe: string, text: string): void {
    whileOpen(pipe, constants.O_WRONLY, (descriptor) => {
      if (fstatSync(descriptor).isFIFO()) writeSync(descriptor, `${text.replaceAll("\n", " ")}\n`);
    });
    remove(pipe);
  }
}

function whileOpen(path: string, flags: number, work: (descriptor: number) => void): void {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, flags | WARILY);
    work(descriptor);
  } catch {
    // The job has removed the file, or the git that asked has ended.
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function remove(path: string): void {
  try {
    removeSync(path, { force: true });
  } catch {
    // The job has put a folder there. It goes with the scope's /tmp.
  }
}
