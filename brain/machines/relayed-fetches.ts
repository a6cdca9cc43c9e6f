/** Output from a machine whose link another replica holds. Request and answer pass through a row. */
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { OutputChunkSchema } from "../../common/gen/farhand/v1/link_pb.ts";
import { MAX_FETCH_WAIT_MS } from "../../common/limits.ts";
import { newId } from "../store/ids.ts";
import { nextHint } from "../store/next-hint.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store, Tx } from "../store/store.ts";
import { getMachine } from "./machines.ts";
import type { Fetcher } from "./output-fetcher.ts";

/** The term of a brain on SQLite, which has nobody to ask. */
export const ALONE = "alone";

const RECHECK_MS = 1000;
const PATIENCE_MS = MAX_FETCH_WAIT_MS + 10_000;

/** Nothing if the machine is offline. These rows concern nobody else, so they need no transaction. */
export async function relayedFetcher(
  store: Store,
  machineId: string,
  signal: AbortSignal,
): Promise<Pick<Fetcher, "fetch"> | undefined> {
  const { db } = store;
  const { linkId } = await getMachine(db, machineId);
  if (linkId === null || linkId.startsWith(`${ALONE} `)) return undefined;
  return {
    async fetch(jobId, offset, wait) {
      const [id, askedAt] = [newId("fetch"), store.now()];
      await db
        .insertInto("fetches")
        .values({ id, linkId, jobId, start: offset, waits: wait ? 1 : 0, askedAt })
        .execute();
      store.hints.send([`fetch:${machineId}`]);
      try {
        while (!signal.aborted && store.now() - askedAt < PATIENCE_MS) {
          const hinted = nextHint(store, `fetched:${id}`, RECHECK_MS, signal);
          const { chunk } =
            (await db.selectFrom("fetches").select("chunk").where("id", "=", id).executeTakeFirst()) ?? {};
          if (chunk) return chunk.length > 0 ? fromBinary(OutputChunkSchema, chunk) : undefined;
          if ((await getMachine(db, machineId)).linkId !== linkId) break;
          await hinted;
        }
        return undefined;
      } finally {
        await db.deleteFrom("fetches").where("id", "=", id).execute();
      }
    },
  };
}

/** The other end, for as long as a link is up. An empty answer says that there is none to be had. */
export function serveFetches(
  store: Store,
  { machineId, linkId }: { machineId: string; linkId: string },
  fetcher: Fetcher,
): Pump {
  async function answer(id: string, fetching: ReturnType<Fetcher["fetch"]>): Promise<void> {
    const found = await fetching;
    const chunk = found ? toBinary(OutputChunkSchema, found) : new Uint8Array();
    await store.db.updateTable("fetches").set({ chunk }).where("id", "=", id).execute();
    store.hints.send([`fetched:${id}`]);
  }
  return startPump(store, {
    name: "fetch output for other replicas",
    hint: `fetch:${machineId}`,
    async work() {
      const taking = store.db
        .updateTable("fetches")
        .set({ isTaken: 1 })
        .where("linkId", "=", linkId)
        .where("isTaken", "=", 0);
      // Whoever asked gives up in time if the answer can't be stored.
      for (const { id, jobId, start, waits } of await taking.returningAll().execute())
        answer(id, fetcher.fetch(jobId, start, waits === 1)).catch(() => {});
    },
  });
}

/** Those whose replica died while it waited. */
export async function forgetOldFetches(tx: Tx): Promise<void> {
  await tx.db
    .deleteFrom("fetches")
    .where("askedAt", "<", tx.now - 2 * PATIENCE_MS)
    .execute();
}
