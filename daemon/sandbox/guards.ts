import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, renameSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { onDisk } from "../policy/raw-path.ts";
import { trace } from "../policy/trace.ts";
import type { Cell } from "./backend.ts";
import { explain, type Guard, type View } from "./view/view.ts";

const GUARD_EVERY_MS = 500;
const MAX_NOTES_FOR_A_JOB = 3;

interface Watch {
  job: string | undefined;
  guards: Guard[];
  notes: Set<string>;
}

/**
 * Polls a few protected paths that don't exist, such as `commondir` in a main git folder. No mount can cover them,
 * their folder can't be made read-only, and none of the owner's tools ever creates them. Only Linux needs this. There
 * is no way to tell which job created one, so every running job with that guard is told.
 */
export class Guards {
  readonly #running = new Set<Watch>();
  #timer: NodeJS.Timeout | undefined;

  /** Enforces the view's guards until the returned function is called, and once more when the last process is gone. */
  watch({ view, gone }: Cell, job: string | undefined): () => string[] {
    const watch = { job, guards: watchedIn(view), notes: new Set<string>() };
    this.#timer ??= setInterval(() => this.#enforce([...this.#running]), GUARD_EVERY_MS);
    void gone?.then(() => this.#enforce([watch]));
    this.#running.add(watch);
    return () => {
      this.#enforce([watch]);
      this.#running.delete(watch);
      if (this.#running.size === 0) {
        clearInterval(this.#timer);
        this.#timer = undefined;
      }
      return [...watch.notes];
    };
  }

  /** Checks each path once for all jobs, because jobs mostly share their guards (two for each repository). */
  #enforce(finders: Watch[]): void {
    const distinct = new Map(finders.flatMap(({ guards }) => guards.map((guard) => [guard.path, guard])));
    for (const guard of distinct.values()) {
      const note = undo(guard);
      if (!note) continue;
      for (const { job, guards, notes } of [...finders, ...this.#running]) {
        if (notes.size >= MAX_NOTES_FOR_A_JOB || notes.has(note)) continue;
        if (!guards.some(({ path }) => path === guard.path)) continue;
        notes.add(note);
        log.warn(note, { job });
      }
    }
  }
}

function watchedIn({ guards }: View): Guard[] {
  return process.platform === "linux"
    ? guards.filter(({ target, why }) => target === undefined && why !== "autorun")
    : [];
}

/** Enforces the guards of a job whose keeper was killed. Returns notes on what it did. */
export const enforceGuards = (view: View) =>
  watchedIn(view)
    .flatMap((guard) => undo(guard) ?? [])
    .slice(0, MAX_NOTES_FOR_A_JOB);

/** Renames whatever is at the guarded path, and never removes it. Returns a note if there was anything. */
function undo(guard: Guard): string | undefined {
  try {
    if (!lstatSync(onDisk(guard.path), { throwIfNoEntry: false })) return undefined;
    // If the parent folder was missing too, a job may have created it as a link. Then the link is what gets renamed.
    const [link] = trace(dirname(guard.path)).links;
    const path = link?.path ?? guard.path;
    const aside = inFolder(dirname(path), () => moveAside(basename(path)));
    return `Sandbox: ${explain(guard.path, guard.why)}. What was put there has been renamed to ${aside}.`;
  } catch (error) {
    // Its folder is gone, and no job could have removed that.
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    return `Sandbox: ${guard.path} is protected, but couldn't be checked or put right (${messageOf(error)}).`;
  }
}

function moveAside(name: string): string {
  // The job may have left the folder read-only.
  const { mode } = statSync(".");
  if ((mode & 0o200) === 0) chmodSync(".", mode | 0o200);
  const aside = `${name}.refused-${randomBytes(4).toString("hex")}`;
  renameSync(name, aside);
  return aside;
}
