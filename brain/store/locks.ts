/**
 * The two kinds of transaction on PostgreSQL. An exclusive transaction holds the global lock alone. A machine's
 * transaction shares the global lock and holds that machine's lock, so transactions for different machines overlap.
 *
 * They can't interfere, because each changes only its own machine's rows, and rows that belong to no machine don't
 * change meanwhile. The exceptions are the ledger and the feed, which only add to totals under row locks.
 */
import { crc32 } from "node:zlib";
import { type Kysely, type KyselyPlugin, type OperationNode, type QueryId, sql, TableNode } from "kysely";
import { codeOf } from "../../common/problem.ts";
import type { Tables } from "./tables.ts";

type Db = Kysely<Tables>;
type Work<T> = (connection: Db) => Promise<T>;

const GLOBAL_LOCK = 7421;
const DEADLOCK = "40P01";

/**
 * The tables that a machine's transaction may change. In all but the last list, each row belongs to a machine or to one
 * of its tasks. Code that changes another machine's row must call `requireExclusive` first.
 */
const MACHINE_TABLES = new Set<string>([
  ...(["machines", "projects", "jobs", "approvals"] as const),
  ...(["tasks", "sessions", "events", "instructions", "folders", "files", "taskAttachments"] as const),
  ...(["awaitedJobs", "errands", "programs", "programInputs", "programCalls"] as const),
  ...(["calls", "spend"] as const),
] satisfies (keyof Tables)[]);

export class NeedsExclusive extends Error {}

/** Whether a machine's transaction that met this error is to be undone, and run again as an exclusive one. */
export const mustRunAlone = (error: unknown) => error instanceof NeedsExclusive || codeOf(error) === DEADLOCK;

/** Calls `onStray` when a statement has changed a row of a table that belongs to no machine. */
export function watchingWrites(onStray: () => void): KyselyPlugin {
  const suspects = new WeakSet<QueryId>();
  const isOurs = (table: OperationNode | undefined) =>
    table !== undefined && TableNode.is(table) && MACHINE_TABLES.has(table.table.identifier.name);
  return {
    transformQuery({ node, queryId }) {
      const isSuspect =
        (node.kind === "InsertQueryNode" && !isOurs(node.into)) ||
        (node.kind === "UpdateQueryNode" && !isOurs(node.table)) ||
        (node.kind === "DeleteQueryNode" && !node.from.froms.every(isOurs));
      if (isSuspect) suspects.add(queryId);
      return node;
    },
    async transformResult({ result, queryId }) {
      if (suspects.has(queryId) && result.numAffectedRows) onStray();
      return result;
    },
  };
}

/**
 * The statement that takes a transaction's locks. PostgreSQL grants locks in request order, so a stream of machines'
 * transactions can't starve an exclusive one. A machine's lock is advisory too, because locking its row would make a
 * transaction that changes nothing wait for the disk. Two machines whose ids have the same checksum share a lock, which
 * only makes them take turns.
 */
export const lockStatement = (machineId?: string) =>
  machineId === undefined
    ? `select pg_advisory_xact_lock(${GLOBAL_LOCK})`
    : `select pg_advisory_xact_lock(${GLOBAL_LOCK}, ${crc32(machineId) >>> 1}) from pg_advisory_xact_lock_shared(${GLOBAL_LOCK})`;

export interface Locking {
  /** Undefined for an exclusive transaction. */
  machineId: string | undefined;
  isSynced: boolean;
}

async function runLocked<T>(connection: Db, { machineId, isSynced }: Locking, work: Work<T>): Promise<T> {
  const begin = isSynced ? "begin" : "begin; set local synchronous_commit = off";
  try {
    await sql.raw(`${begin}; ${lockStatement(machineId)}`).execute(connection);
    const result = await work(connection);
    await sql`commit`.execute(connection);
    return result;
  } catch (error) {
    // If the connection is lost, so is the transaction.
    await sql`rollback`.execute(connection).catch(() => {});
    throw error;
  }
}

/** Returns the function that runs a transaction on one of a pool's connections to PostgreSQL. */
export function lockingTransactions(pool: Db) {
  /**
   * The last transaction queued for each lock. Only the first in a queue takes a connection, so one busy machine can't
   * take them all. If it can't connect, it passes its error down the queue. Otherwise each transaction would wait for
   * the timeout in turn.
   */
  const lastInLine = new Map<string | undefined, Promise<{ error: unknown } | undefined>>();

  return <T>(locking: Locking, work: Work<T>): Promise<T> => {
    const { machineId } = locking;
    let isConnected = false;
    const result = Promise.resolve(lastInLine.get(machineId)).then((failure) => {
      if (failure) throw failure.error;
      return pool.connection().execute((connection) => {
        isConnected = true;
        return runLocked(connection, locking, work);
      });
    });
    const leave = (failure?: { error: unknown }) => {
      if (lastInLine.get(machineId) === finished) lastInLine.delete(machineId);
      return failure;
    };
    const finished: Promise<{ error: unknown } | undefined> = result.then(
      () => leave(),
      (error) => leave(isConnected ? undefined : { error }),
    );
    lastInLine.set(machineId, finished);
    return result;
  };
}
