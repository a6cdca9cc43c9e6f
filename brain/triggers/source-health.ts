import { log } from "../../common/log.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import { announce } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";

const QUIET_MS = 5 * 60_000;

interface Trouble {
  cause: string;
  since: number;
  isTold: boolean;
}

/** The source's current failure, or undefined if it is healthy. */
export async function troubleOfSource(db: Db, source: string): Promise<Trouble | undefined> {
  const saved = await readSaved(db, source, "trouble");
  return saved ? JSON.parse(saved) : undefined;
}

/** Records a source's failure, or its recovery if `cause` is undefined. The owner is told once if it stays down. */
export async function noteHealth(tx: Tx, source: string, cause: string | undefined): Promise<void> {
  const before = await troubleOfSource(tx.db, source);
  if (cause === undefined) return before && save(tx, source, "trouble", "");
  if (cause !== before?.cause) log.warn("A source is down", { source, cause });
  const since = before?.since ?? tx.now;
  const isTold = tx.now - since >= QUIET_MS;
  await save(tx, source, "trouble", JSON.stringify({ cause, since, isTold } satisfies Trouble));
  if (isTold && !before?.isTold)
    await announce(
      tx,
      MAIN_THREAD,
      `I can't hear from ${source}: ${cause}\nI'll keep trying. \`farhand source check\` tests it.`,
    );
}

/** Called when the brain starts. Forgets the failures of sources that are no longer configured. */
export async function forgetOtherTroubles(tx: Tx, sources: string[]): Promise<void> {
  await tx.db
    .deleteFrom("sourceState")
    .where("key", "=", "trouble")
    .where("source", "not in", ["", ...sources])
    .execute();
}
