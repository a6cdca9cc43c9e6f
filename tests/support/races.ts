/** Two replicas on one real PostgreSQL, and the means to make their transactions meet at a chosen point. */
import { sql } from "kysely";
import { expect, onTestFinished } from "vitest";
import { getMachine } from "../../brain/machines/machines.ts";
import { openStore } from "../../brain/store/store.ts";
import { createTask } from "../../brain/tasks/tasks.ts";
import { makeRig, says } from "./agent-rig.ts";
import { gate } from "./scripts.ts";

const PATIENT = { interval: 5, timeout: 30_000 };

/** The machines "a" and "b" are linked to the replicas whose terms are "one" and "two". */
export async function twoReplicas(postgres, model = () => says()) {
  const url = await postgres.createDatabase();
  const rig = await makeRig(model, { postgresUrl: url });
  const [one, two] = [rig.store, await openStore({ engine: "postgres", url }, () => rig.clock.now)];
  const releases = [];
  onTestFinished(async () => {
    for (const release of releases) release();
    await Promise.all([rig.close(), two.close()]);
  });
  const { db } = one;
  const addMachine = (id, linkId) =>
    db.insertInto("machines").values({ id, name: id, pairedAt: 0, presenceAt: 0, linkId }).execute();
  await addMachine("a", "one link");
  await addMachine("b", "two link");

  async function waitersForLocks() {
    const { rows } = await sql`
      select count(*) as count from pg_stat_activity
      where datname = current_database() and cardinality(pg_blocking_pids(pid)) > 0`.execute(db);
    return rows[0].count;
  }

  /** Does `work` in a transaction, which then stays open until `finish` is called. With no machine it is exclusive. */
  async function hold(store, machineId, work = async (_tx) => {}, rest = async (_tx) => {}) {
    const [reached, release] = [gate(), gate()];
    releases.push(release.open);
    async function paused(tx) {
      await sql`set local idle_in_transaction_session_timeout = 0`.execute(tx.db);
      const result = await work(tx);
      reached.open();
      await release.opened;
      return (await rest(tx)) ?? result;
    }
    const committed = machineId ? store.transactOn(machineId, paused) : store.transact(paused);
    await Promise.race([reached.opened, committed]);
    return { finish: () => release.open() ?? committed };
  }

  /** Starts a rival, and waits until it has either ended or made the waiters for locks one more. */
  async function start(rival) {
    const before = await waitersForLocks();
    const started = { hasEnded: false, result: rival() };
    const end = () => (started.hasEnded = true);
    started.result.then(end, end);
    await expect.poll(async () => started.hasEnded || (await waitersForLocks()) > before, PATIENT).toBe(true);
    return started;
  }

  return {
    ...rig,
    ...{ url, one, two, db, addMachine, hold, start },
    /** Runs the rival as far as it gets while a held transaction is open, and gives the results of both. */
    async race(held, rival) {
      const { result } = await start(rival);
      return Promise.all([held.finish(), result]);
    },
    async taskOn(machineId, origin = {}) {
      rig.clock.now++;
      const task = { title: "Work", brief: "Work.", folder: "", threadId: "main" };
      const machine = await getMachine(db, machineId);
      const owners = { trust: "owner", triggerIds: [], asked: true };
      return (await one.transact((tx) => createTask(tx, { ...task, machine }, { ...owners, ...origin }))).id;
    },
  };
}
