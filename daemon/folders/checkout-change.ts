/**
 * Changes the owner's checkout all at once or not at all. The new files are made in a staging folder, and then replace the
 * owner's one by one. A failure, or the next run after a crash, puts back whatever had been changed.
 */
import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { removeSync } from "../processes/remove.ts";
import { fileAt } from "./copy.ts";
import { type Name, pathOf } from "./file-names.ts";
import { repositoryAt } from "./git.ts";
import { isSameFile, replaceFiles } from "./replace-files.ts";
import { headOf, indexOf } from "./repository.ts";
import { finderAmong } from "./spellings.ts";
import { storedFiles } from "./stored-files.ts";
import { type Entry, entryLines, isAbsent } from "./trees.ts";

export const NOTHING_CHANGED = "Nothing was changed.";

/** A move of the branch that the owner is on, with the entries of the index that change with it. */
export interface Move {
  top: string;
  /** A commit id, or an empty string for a branch with no commits. */
  from: string;
  to: string;
  indexBefore: Entry[];
  indexAfter: Entry[];
}

interface Plan {
  id: string;
  top: string;
  names: Name[];
  moves: Move[];
}

export class CheckoutChange {
  /** Staging folders. The caller fills `before` with the current files and `after` with the wanted ones. */
  readonly before: string;
  readonly after: string;
  readonly #plan: string;
  readonly #outcome: string;

  constructor(own: string) {
    const { staging, outcome } = storedFiles(own);
    this.before = join(staging, "before");
    this.after = join(staging, "after");
    this.#plan = join(staging, "plan.json");
    this.#outcome = outcome;
  }

  /** The outcome that the last completed change recorded. */
  outcome<Outcome>(): Outcome | undefined {
    return jsonIn<{ outcome: Outcome }>(this.#outcome)?.outcome;
  }

  /** Rolls back a change that a crash left unfinished, and empties the staging folders. */
  async begin(): Promise<void> {
    await this.#rollBack();
    for (const folder of [this.before, this.after]) {
      removeSync(folder, { recursive: true, force: true });
      mkdirSync(folder, { recursive: true });
    }
  }

  /** Makes the change. Recording `outcome` is the commit point: a crash before that is rolled back. */
  async make(top: string, names: Name[], moves: Move[], outcome: unknown): Promise<void> {
    const id = randomUUID();
    try {
      for (const name of names) keepMode(top, this.after, name);
      writePrivateFile(this.#plan, JSON.stringify({ id, top, names, moves } satisfies Plan));
      replaceFiles(top, names, { expected: this.before, wanted: this.after });
      for (const { top, from, to, indexAfter } of moves) {
        await setEntries(top, indexAfter);
        await moveHead(top, from, to);
      }
      writePrivateFile(this.#outcome, JSON.stringify({ id, outcome }));
    } catch (error) {
      await this.#rollBack();
      throw new Problem(messageOf(error), NOTHING_CHANGED);
    }
  }

  /** Rolls back an unfinished change. Anything that the owner has changed since is left alone. */
  async #rollBack(): Promise<void> {
    const plan = jsonIn<Plan>(this.#plan);
    if (plan && plan.id !== jsonIn<{ id: string }>(this.#outcome)?.id) {
      try {
        const find = finderAmong(plan.names);
        const replaced = plan.names.filter((name) => isSameFile(plan.top, this.after, name, find));
        replaceFiles(plan.top, replaced, { expected: this.after, wanted: this.before }, plan.names);
        for (const move of plan.moves) await takeBack(move);
      } catch (error) {
        throw new Problem(
          `Some files were changed and couldn't be put back: ${messageOf(error)}`,
          `The files as they were are in ${this.before}.`,
        );
      }
    }
    removeSync(this.#plan, { force: true });
  }
}

const jsonIn = <Value>(file: string): Value | undefined =>
  existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;

async function setEntries(top: string, entries: Entry[]): Promise<void> {
  if (entries.length > 0)
    await repositoryAt(top)(["update-index", "-z", "--index-info"], { input: entryLines(entries) });
}

/** Fails if the owner has moved HEAD in the meantime. */
function moveHead(top: string, from: string, to: string): Promise<Buffer> {
  return repositoryAt(top)(["update-ref", "-m", "farhand", ...(to ? ["HEAD", to, from] : ["-d", "HEAD", from])]);
}

async function takeBack({ top, from, to, indexBefore, indexAfter }: Move): Promise<void> {
  const git = repositoryAt(top);
  const head = await headOf(git);
  if (head !== from && head !== to) return;
  if (head === to) await moveHead(top, to, from);
  const now = new Map((await indexOf(git)).map(({ name, object }) => [name, object]));
  const set = new Set(
    indexAfter
      .filter((entry) => now.get(entry.name) === (isAbsent(entry) ? undefined : entry.object))
      .map(({ name }) => name),
  );
  await setEntries(
    top,
    indexBefore.filter(({ name }) => set.has(name)),
  );
}

/** Keeps the file's permissions. Git tracks only the executable bit, and would reset the others. */
function keepMode(top: string, after: string, name: Name): void {
  const [old, changed] = [fileAt(top, name), fileAt(after, name)];
  if (!old?.isFile() || !changed?.isFile()) return;
  const [ran, runs] = [old.mode & 0o100, changed.mode & 0o100];
  const mode = ran === runs ? old.mode : runs ? old.mode | ((old.mode & 0o444) >> 2) : old.mode & ~0o111;
  chmodSync(pathOf(after, name), mode & 0o7777);
}
