import { createHash } from "node:crypto";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";

const MAX_REMEMBERED = 5000;

/**
 * A sighting is the hash of a file as a scope last read or wrote it. It keeps the scope from overwriting a change that
 * it hasn't seen.
 */
export interface Sighting {
  /** Throws if the file was seen before, with other content. */
  requireUnchanged(bytes: Buffer | undefined): void;
  record(bytes: Uint8Array): void;
  exists(): boolean;
}

const hashOf = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("base64");

export function sightingOf(journal: Journal, scope: string, path: string): Sighting {
  const find = () => journal.sql("select hash from sightings where scope = ? and path = ?").get(scope, path);
  return {
    exists: () => find() !== undefined,
    requireUnchanged(bytes) {
      const seen = find();
      if (!seen || !bytes || seen.hash === hashOf(bytes)) return;
      throw new Problem(`${path} has changed since you last read it, so nothing was written.`, "Read it again first.");
    },
    record(bytes) {
      try {
        journal.atomically(() => {
          const insert = journal.sql("insert or replace into sightings (scope, path, hash) values (?, ?, ?)");
          const { lastInsertRowid } = insert.run(scope, path, hashOf(bytes));
          journal.sql("delete from sightings where rowid <= ?").run(Number(lastInsertRowid) - MAX_REMEMBERED);
        });
      } catch {
        // The job's work is done, so it must not fail now. At worst, a later write is refused until a new read.
      }
    },
  };
}
