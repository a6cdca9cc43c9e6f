/** The brain's check that the Watchdog itself is still running. */
import { timeIn } from "../../common/zoned-time.ts";
import { WATCHDOG_SESSION } from "../sessions/sessions.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Store, Tx } from "../store/store.ts";
import { ownersZone } from "../store/time-zone.ts";
import { alertOwner } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";

const MISSED_LOOKS = 3;
/** Extra time, because a round of checks may wait for the brain or the database, or the Watchdog may be restarting. */
const SLACK_SECONDS = 10;

interface LastLook {
  at: number;
  intervalSeconds: number;
  /** The Watchdog lacks the right to notify, so its incidents are sent nowhere. */
  isQuiet?: boolean;
  /** The owner has been told that the Watchdog has been silent since this round of checks. */
  isMissed?: true;
}

export async function lastLook(db: Db): Promise<LastLook | undefined> {
  const saved = await readSaved(db, WATCHDOG_SESSION, "look");
  return saved ? JSON.parse(saved) : undefined;
}

export const noteLook = (tx: Tx, look: LastLook) => save(tx, WATCHDOG_SESSION, "look", JSON.stringify(look));

export const patienceSeconds = ({ intervalSeconds }: LastLook) => MISSED_LOOKS * intervalSeconds + SLACK_SECONDS;

/**
 * Returns a function to call every second. It measures silence by counting its calls, so time in which the brain was
 * stopped or asleep too doesn't count.
 */
export function watchWatchdog(store: Store): () => Promise<void> {
  let seen = { at: 0, seconds: 0 };
  return async () => {
    const look = await lastLook(store.db);
    if (!look || look.isMissed) return;
    seen = { at: look.at, seconds: look.at === seen.at ? seen.seconds + 1 : 0 };
    if (seen.seconds < patienceSeconds(look)) return;
    await store.transact(async (tx) => {
      if ((await lastLook(tx.db))?.at !== look.at) return;
      await noteLook(tx, { ...look, isMissed: true });
      const text = `The Watchdog has been silent since ${timeIn(look.at, await ownersZone(tx.db))}. Start it again with \`farhand watchdog\`.`;
      await alertOwner(tx, MAIN_THREAD, text);
    });
  };
}
