/**
 * Counts refused webhook requests, so that the owner can see why a sender isn't getting through. Anyone can send such
 * requests, so only counts are stored: one row for each source and reason, written at most once a second.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { HOOK_REFUSALS, type HookRefusal } from "../../common/api/trigger-views.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Store, Tx } from "../store/store.ts";

const REST_MS = 1000;
const MAX_DETAIL_LENGTH = 300;
/** Stands for every hook that isn't set up. Their names are the sender's choice, and are not kept. */
export const NO_SOURCE = "unknown hooks";

// The space matters: saved keys that contain one are pruned along with logs of the same age.
const countKey = (reason: HookRefusal) => `refused ${reason}`;
const DETAIL_KEY = "refused detail";

export interface Refused {
  source: string;
  reason: HookRefusal;
  /** What was wrong with a body whose signature was right. */
  detail?: string;
}

async function add(tx: Tx, { source, reason, detail }: Refused, count: number): Promise<void> {
  const sum = sql<string>`cast(cast(source_state.value as bigint) + cast(excluded.value as bigint) as text)`;
  await tx.db
    .insertInto("sourceState")
    .values({ source, key: countKey(reason), value: String(count), at: tx.now })
    .onConflict((conflict) => conflict.columns(["source", "key"]).doUpdateSet({ value: sum, at: tx.now }))
    .execute();
  if (detail) await save(tx, source, DETAIL_KEY, detail.slice(0, MAX_DETAIL_LENGTH).replaceAll("\0", ""));
}

/** Returns a function that counts one refusal without waiting for the database. */
export function createRefusalCounter(store: Store): (refused: Refused) => void {
  const unsaved = new Map<string, { refused: Refused; count: number }>();
  let isSaving = false;
  async function saveAll(): Promise<void> {
    isSaving = true;
    while (unsaved.size > 0) {
      // Sorted, so that all replicas lock the rows in the same order.
      const batch = [...unsaved].sort(([one], [other]) => one.localeCompare(other));
      unsaved.clear();
      await store
        .transact(async (tx) => {
          for (const [, { refused, count }] of batch) await add(tx, refused, count);
        })
        .catch((error) => log.error("Can't count refused webhooks", { cause: messageOf(error) }));
      await sleep(REST_MS, undefined, { ref: false });
    }
    isSaving = false;
  }
  return (refused) => {
    const key = `${refused.source} ${refused.reason}`;
    unsaved.set(key, { refused, count: (unsaved.get(key)?.count ?? 0) + 1 });
    if (!isSaving) void saveAll();
  };
}

/** The latest first. */
export async function listRefusals(db: Db): Promise<(Refused & { count: number; at: number })[]> {
  const rows = await db
    .selectFrom("sourceState")
    .selectAll()
    .where("key", "in", HOOK_REFUSALS.map(countKey))
    .orderBy("at", "desc")
    .execute();
  const refusals = rows.flatMap(({ source, key, value, at }) =>
    HOOK_REFUSALS.filter((reason) => countKey(reason) === key).map(async (reason) => ({
      source,
      reason,
      count: Number(value),
      at,
      detail: reason === "body" ? await readSaved(db, source, DETAIL_KEY) : undefined,
    })),
  );
  return Promise.all(refusals);
}

export async function forgetRefusals(tx: Tx): Promise<void> {
  await tx.db
    .deleteFrom("sourceState")
    .where("key", "in", [...HOOK_REFUSALS.map(countKey), DETAIL_KEY])
    .execute();
}
