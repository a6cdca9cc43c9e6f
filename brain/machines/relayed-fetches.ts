/**
 * Fetches output and port data from a machine whose link another replica holds. The request and its answer pass through
 * a row.
 */
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { OutputChunkSchema } from "../../common/gen/farhand/v1/link_pb.ts";
import { type PortReply, PortReplySchema, PortRequestSchema } from "../../common/gen/farhand/v1/port_pb.ts";
import { MAX_FETCH_WAIT_MS } from "../../common/limits.ts";
import { PORT_WAIT_MS } from "../../common/ports.ts";
import { newId } from "../store/ids.ts";
import { nextHint } from "../store/next-hint.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { getMachine } from "./machines.ts";
import type { Fetcher } from "./output-fetcher.ts";
import type { PortAsk } from "./port-requests.ts";

/** The membership id of a brain on SQLite, which has no other replica to ask. */
export const ALONE = "alone";

const RECHECK_MS = 1000;
const PATIENCE_MS = Math.max(MAX_FETCH_WAIT_MS, PORT_WAIT_MS) + 10_000;

type Question = Pick<Row<"fetches">, "jobId" | "start" | "waits" | "portRequest">;

interface RelayedFetcher extends Pick<Fetcher, "fetch"> {
  askForPort(request: PortAsk): Promise<PortReply | undefined>;
}

/** Undefined if the machine is offline. No other code depends on these rows, so they need no transaction. */
export async function relayedFetcher(
  store: Store,
  machineId: string,
  signal: AbortSignal,
): Promise<RelayedFetcher | undefined> {
  const { db } = store;
  const { linkId } = await getMachine(db, machineId);
  if (linkId === null || linkId.startsWith(`${ALONE} `)) return undefined;

  const relay = async (question: Question): Promise<Uint8Array | undefined> => {
    const [id, askedAt] = [newId("fetch"), store.now()];
    await db
      .insertInto("fetches")
      .values({ id, linkId, askedAt, ...question })
      .execute();
    store.hints.send([`fetch:${machineId}`]);
    try {
      while (!signal.aborted && store.now() - askedAt < PATIENCE_MS) {
        const hinted = nextHint(store, `fetched:${id}`, RECHECK_MS, signal);
        const row = await db
          .selectFrom("fetches")
          .innerJoin("machines", (join) => join.on("machines.id", "=", machineId))
          .select(["chunk", "machines.linkId"])
          .where("fetches.id", "=", id)
          .executeTakeFirst();
        if (row?.chunk) return row.chunk.length > 0 ? row.chunk : undefined;
        if (row?.linkId !== linkId) break;
        await hinted;
      }
      return undefined;
    } finally {
      await db.deleteFrom("fetches").where("id", "=", id).execute();
    }
  };

  return {
    async fetch(jobId, start, wait) {
      const answer = await relay({ jobId, start, waits: wait ? 1 : 0, portRequest: null });
      return answer && fromBinary(OutputChunkSchema, answer);
    },
    async askForPort(request) {
      const portRequest = toBinary(PortRequestSchema, create(PortRequestSchema, request));
      const answer = await relay({ jobId: "", start: 0, waits: 0, portRequest });
      return answer && fromBinary(PortReplySchema, answer);
    },
  };
}

/** Answers other replicas' requests for as long as the link is up. An empty answer means that the machine gave none. */
export function serveFetches(
  store: Store,
  { machineId, linkId }: { machineId: string; linkId: string },
  fetcher: Fetcher,
): Pump {
  async function askMachine({ jobId, start, waits, portRequest }: Question): Promise<Uint8Array | undefined> {
    if (portRequest) {
      const reply = await fetcher.ports.ask(fromBinary(PortRequestSchema, portRequest));
      return reply && toBinary(PortReplySchema, reply);
    }
    const chunk = await fetcher.fetch(jobId, start, waits === 1);
    return chunk && toBinary(OutputChunkSchema, chunk);
  }

  async function answer(row: Question & { id: string }): Promise<void> {
    const chunk = (await askMachine(row)) ?? new Uint8Array();
    await store.db.updateTable("fetches").set({ chunk }).where("id", "=", row.id).execute();
    store.hints.send([`fetched:${row.id}`]);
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
      // If the answer can't be stored, the replica that asked times out.
      for (const row of await taking.returningAll().execute()) answer(row).catch(() => {});
    },
  });
}

/** Deletes the requests whose replica died while it waited. */
export async function forgetOldFetches(tx: Tx): Promise<void> {
  await tx.db
    .deleteFrom("fetches")
    .where("askedAt", "<", tx.now - 2 * PATIENCE_MS)
    .execute();
}
