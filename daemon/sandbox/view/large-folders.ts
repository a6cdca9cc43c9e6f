import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { contains } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";

const FRESH_MS = 10 * 60 * 1000;
const MAX_REMEMBERED = 100;

interface LargeFolder {
  path: string;
  /** The root of the search in which the folder was too large. It may still fit into a narrower search. */
  top: string;
  changedAt: number | undefined;
  countedAt: number;
}

const changeTime = (path: string) => trace(path).stats?.ctimeMs;

/**
 * The folders that were lately too large to search, kept in `file` so that the next keeper doesn't count them again.
 * An entry that is out of date can only hide too much.
 */
export class LargeFolders {
  readonly #file: string;
  #known: LargeFolder[];

  constructor(file: string) {
    this.#file = file;
    const stored: LargeFolder[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
    this.#known = stored.filter(
      ({ path, changedAt, countedAt }) => Math.abs(Date.now() - countedAt) < FRESH_MS && changeTime(path) === changedAt,
    );
  }

  /** The large folders that a search from `top` can skip. */
  knownIn(top: string): Set<string> {
    return new Set(this.#known.filter((known) => contains(top, known.top)).map(({ path }) => path));
  }

  add(path: string, top: string): void {
    const entry = { path, top, changedAt: changeTime(path), countedAt: Date.now() };
    this.#known = [...this.#known, entry].slice(-MAX_REMEMBERED);
    try {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      writePrivateFile(this.#file, JSON.stringify(this.#known));
    } catch {
      // The disk may be full. The next job then counts the folder again.
    }
  }
}
