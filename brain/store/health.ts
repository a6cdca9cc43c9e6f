/** Tracks whether the store can write. A check is cheap, and seldom writes. */
import { randomBytes } from "node:crypto";
import { statfsSync } from "node:fs";
import { dirname } from "node:path";
import type { Kysely } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { MINUTE_MS } from "../../common/time.ts";
import { DISK_FULL, Outage, outageOf } from "./outage.ts";
import type { Tables } from "./tables.ts";

const ANSWER_LASTS_MS = 1000;
/** The database counts as unresponsive if no transaction commits for this long during a check. */
const PATIENCE_MS = 5000;
const LOOK_MS = 250;
/** Some faults, such as a quota, show only in a write. */
const TRIAL_EVERY_MS = 5 * MINUTE_MS;
/** The size of the trial write after a failure. It is large, because one page may fit where a message doesn't. */
const RECOVERY_TRIAL_BYTES = 128 * 1024;
const LEAST_FREE_BYTES = 1024 * 1024;

export interface Health {
  /** Why the store can't write, or undefined if it can. The answer may be a second old. */
  trouble(): Promise<string | undefined>;
  /**
   * Call this when a transaction meets an outage. Only a trial write clears it, because other transactions may only
   * read.
   */
  noteOutage(cause: string): void;
  /** Call this after every commit. While commits go on, a slow check means that the database is busy, not down. */
  noteCommit(): void;
}

type Transact = (work: (tx: { db: Kysely<Tables>; now: number }) => Promise<unknown>) => Promise<unknown>;

/** `file` is the database's file, if that is on this computer. */
export function watchHealth(transact: Transact, file: string | undefined): Health {
  let known: string | undefined;
  let triedAt = performance.now();
  let checkedAt = Number.NEGATIVE_INFINITY;
  let isChecking = false;
  const asking: (() => void)[] = [];
  let commits = 0;

  function note(cause: string | undefined): void {
    if (cause && !known) log.error("Can't write to the database", { cause });
    if (known && !cause) log.info("The database can be written again");
    known = cause;
  }

  async function check(): Promise<void> {
    if (file && isFull(dirname(file))) throw new Outage(DISK_FULL);
    // This changes no row, but fails where the database is read-only or gone.
    await transact(({ db }) => db.deleteFrom("sourceState").where("source", "=", "").execute());
    if (!known && performance.now() - triedAt < TRIAL_EVERY_MS) return;
    const value = randomBytes(known ? RECOVERY_TRIAL_BYTES / 2 : 8).toString("hex");
    await transact(({ db, now: at }) =>
      db
        .insertInto("sourceState")
        .values({ source: "brain", key: "trial", value, at })
        .onConflict((conflict) => conflict.columns(["source", "key"]).doUpdateSet({ value, at }))
        .execute(),
    );
    triedAt = performance.now();
  }

  function startCheck(): void {
    // Silence is counted in timer ticks, not by the clock, so that a busy process doesn't blame the database.
    let [commitsSeen, silentLooks] = [commits, 0];
    const looking = setInterval(() => {
      silentLooks = commits === commitsSeen ? silentLooks + 1 : 0;
      commitsSeen = commits;
      if (silentLooks * LOOK_MS >= PATIENCE_MS) note("The database doesn't answer.");
      if (silentLooks === 0 || silentLooks * LOOK_MS >= PATIENCE_MS) answer();
    }, LOOK_MS).unref();
    isChecking = true;
    void check()
      .then(
        () => note(undefined),
        (error) => {
          if (!outageOf(error)) log.error("Can't check the database", { cause: messageOf(error) });
          note(outageOf(error) ?? "A trial write failed. The brain's log says why.");
        },
      )
      .finally(() => {
        clearInterval(looking);
        [isChecking, checkedAt] = [false, performance.now()];
        answer();
      });
  }

  function answer(): void {
    for (const resolve of asking.splice(0)) resolve();
  }

  return {
    async trouble() {
      if (!isChecking && performance.now() - checkedAt >= ANSWER_LASTS_MS) startCheck();
      if (isChecking) await new Promise<void>((resolve) => asking.push(resolve));
      return known;
    },
    noteOutage: note,
    noteCommit: () => void commits++,
  };
}

function isFull(folder: string): boolean {
  try {
    const { blocks, bfree, bavail, bsize } = statfsSync(folder);
    // Root may use the reserved blocks. Some file systems report no size at all.
    return blocks > 0 && (process.getuid?.() === 0 ? bfree : bavail) * bsize < LEAST_FREE_BYTES;
  } catch {
    // If the folder is gone, the next transaction fails with a clearer message.
    return false;
  }
}
