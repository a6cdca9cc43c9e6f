/** Watches for autorun files while a command runs. It holds the command's new ones for review, and names the rest. */
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { recordAutorun } from "../policy/autorun-record.ts";
import { contains } from "../policy/real-path.ts";
import type { AutorunAuthors } from "./autorun-author.ts";
import { hold, pathsToHold } from "./autorun-hold.ts";
import { ruleAt, type View } from "./view/view.ts";

const MAX_NAMED = 10;
const MAX_REMEMBERED = 1000;
/** The clock that dates files runs behind by up to one tick of the kernel. */
const FILE_CLOCK_LAG_MS = 10;
const MIN_PAUSE_MS = 500;
/** The pause between two looks is this many times as long as one takes. */
const PAUSE_FACTOR = 20;

type Stamps = Map<string, string>;

export class AutorunWatch {
  readonly #view: View;
  readonly #stampsNow: () => Promise<Stamps>;
  readonly #authors: AutorunAuthors;
  readonly #own: string | undefined;
  readonly #startedAt = Date.now() - FILE_CLOCK_LAG_MS;
  readonly #ended = new AbortController();
  /** From where each is now to where it was. */
  readonly #held = new Map<string, string>();

  /** `stampsNow` looks again. `own` is the scope's folder, for a job that works in place. */
  constructor(view: View, stampsNow: () => Promise<Stamps>, authors: AutorunAuthors, own: string | undefined) {
    this.#view = view;
    this.#stampsNow = stampsNow;
    this.#authors = authors;
    this.#own = own;
    if (view.autorun) void this.#watch();
  }

  /** Looks once more, and gives what the job must be told. It never rejects. */
  async finish(): Promise<string[]> {
    this.#ended.abort();
    if (!this.#view.autorun) return [];
    const notes: string[] = [];
    try {
      const stamps = await this.#stampsNow();
      const changed = this.#changedIn(stamps);
      const taken = this.#toHold(changed, stamps).filter((path) => this.#hold(path));
      const gone = [...taken, ...[...this.#held.keys()].map((path) => dirname(path))];
      const left = changed.filter((path) => !gone.some((folder) => contains(folder, path)));
      if (left.length > 0) {
        const note =
          `Sandbox: what the owner's tools run by themselves, outside the sandbox, was made or replaced while this job ran: ` +
          `${firstFew(left.map(quoted))}. The machine's owner should read that before working there, unless the change is theirs.`;
        log.warn(note);
        notes.push(note);
      }
      if (this.#own) recordAutorun(this.#own, left);
    } catch (error) {
      notes.push(`Sandbox: new hooks and tools' settings couldn't be listed after this job (${messageOf(error)}).`);
    }
    return this.#held.size > 0 ? [heldNote([...this.#held]), ...notes] : notes;
  }

  /** A file is held at the second look that finds it, so that a command can finish writing it. */
  async #watch(): Promise<void> {
    const { signal } = this.#ended;
    let [seen, pauseMs] = [new Set<string>(), MIN_PAUSE_MS];
    while (!signal.aborted) {
      try {
        await sleep(pauseMs, undefined, { signal, ref: false });
        const began = performance.now();
        const stamps = await this.#stampsNow();
        if (signal.aborted) return;
        const found = this.#toHold(this.#changedIn(stamps), stamps);
        seen = new Set(found.filter((path) => !(seen.has(path) && this.#hold(path))));
        pauseMs = Math.max(MIN_PAUSE_MS, seen.size > 0 ? 0 : PAUSE_FACTOR * (performance.now() - began));
      } catch {
        // The job has ended, or else the next look tries again. The last one reports a failure.
      }
    }
  }

  #toHold(changed: string[], stamps: Stamps): string[] {
    const paths = pathsToHold(this.#view, changed, stamps, this.#startedAt);
    return this.#authors.jobsAmong(paths, this.#ended.signal.aborted);
  }

  #changedIn(stamps: Stamps): string[] {
    const { rules, autorun } = this.#view;
    // A file that the owner replaces loses its cover for a moment, so a protected one counts too.
    const wasInReach = (path: string) => {
      const rule = ruleAt(rules, path);
      return rule?.access === "write" || ["autorun", "runs-outside", "secret"].includes(rule?.why ?? "");
    };
    return [...stamps]
      .flatMap(([path, stamp]) => (autorun?.stamps.get(path) !== stamp && wasInReach(path) ? path : []))
      .sort();
  }

  /** False if the file is still in force. */
  #hold(path: string): boolean {
    try {
      const held = hold(path);
      if (this.#held.size < MAX_REMEMBERED) this.#held.set(held, path);
      log.warn(heldNote([[held, path]]));
      if (this.#own) recordAutorun(this.#own, [held]);
      return true;
    } catch (error) {
      // It has gone with its folder, or another job's watch has held it.
      return codeOf(error) === "ENOENT";
    }
  }
}

const quoted = (path: string) => JSON.stringify(path);

function firstFew(items: string[]): string {
  return (
    items.slice(0, MAX_NAMED).join(", ") + (items.length > MAX_NAMED ? ` and ${items.length - MAX_NAMED} more` : "")
  );
}

function heldNote(moves: [held: string, path: string][]): string {
  return (
    "Sandbox: the owner's tools would run or obey these new files by themselves, outside the sandbox, so they are held for review: " +
    `${firstFew(moves.map(([held, path]) => `${quoted(path)} is now ${quoted(held)}`))}. ` +
    "Don't make them again. The machine's owner can read them, and move them back once no command runs there."
  );
}
