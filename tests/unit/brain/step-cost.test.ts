/** What a Worker's step asks of the database, with the real scheduler or queue and the real pumps. */
import { setTimeout as sleep } from "node:timers/promises";
import { wfQueueRunner } from "@dbos-inc/dbos-sdk/internal/wfqueue";
import { PostgresDriver, SqliteDriver, sql } from "kysely";
import { expect, onTestFinished, test, vi } from "vitest";
import { startScheduler } from "../../../brain/loop/scheduler.ts";
import { POLICY, setBases } from "../../../brain/memory/tuning.ts";
import { joinReplicas } from "../../../brain/replicas/membership.ts";
import { startStepQueue } from "../../../brain/replicas/step-queue.ts";
import { startUpkeep } from "../../../brain/upkeep/pumps.ts";
import { startReconciling } from "../../../brain/upkeep/reconcile.ts";
import { does, makeRig } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";

const UPKEEP = { tasksAtOnce: 8, retentionDays: { logs: 90, history: 730 }, batchSeconds: 60, remote: new Map() };
const STEPS = 11;

/** Every statement of the store, from any part of the brain, with BEGIN, COMMIT, locks and pragmas. */
function recordStatements(Driver) {
  const [statements, { acquireConnection }, watched] = [[], Driver.prototype, new WeakSet()];
  const spy = vi.spyOn(Driver.prototype, "acquireConnection").mockImplementation(async function () {
    const connection = await acquireConnection.call(this);
    if (watched.has(connection)) return connection;
    const execute = connection.executeQuery.bind(connection);
    connection.executeQuery = (query) => {
      statements.push(...query.sql.split(";"));
      return execute(query);
    };
    watched.add(connection);
    return connection;
  });
  onTestFinished(() => spy.mockRestore());
  return statements;
}

test.each(has("postgres") ? ["SQLite", "PostgreSQL"] : ["SQLite"])(
  "on %s, a Worker's step takes at most 15 statements, and only the first of a run is queued",
  async (engine) => {
    // What the clock brings comes with or without steps.
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => vi.useRealTimers());
    const postgres = engine === "PostgreSQL" ? await startPostgres() : undefined;
    onTestFinished(() => postgres?.stop());
    const url = await postgres?.createDatabase();
    const statements = recordStatements(postgres ? PostgresDriver : SqliteDriver);
    const steps = [];
    async function model(_request, { signal }) {
      // The pumps' first runs are no step's doing.
      while (steps.length === 0 && statements.splice(0).length > 0) await sleep(200);
      if (steps.push(statements.splice(0)) < STEPS) return does(["recall", { query: "brief" }]);
      return new Promise((_, reject) => signal.addEventListener("abort", reject));
    }
    const rig = await makeRig(model, { postgresUrl: url });
    onTestFinished(rig.close);
    const { store, roles } = rig;
    const roleOf = async (_db, { role }) => roles[role];
    await store.transact((tx) => setBases(tx, new Map([[POLICY, "None."]])));
    await rig.begin("Think.");

    const membership = url && (await joinReplicas(store, { url, hasModel: true }, () => async () => {}));
    const parts = [
      ...startUpkeep(store, UPKEEP),
      startReconciling(store, { isLeader: () => true, term: () => ({ id: "link" }) }, new Map()),
      url
        ? await startStepQueue(store, { url, callsAtOnce: 16, roleOf, membership })
        : startScheduler(store, roleOf, ["worker"]),
      ...(membership ? [membership] : []),
    ];
    onTestFinished(() => Promise.all(parts.map((part) => part.stop())));
    await expect.poll(() => steps.length).toBe(STEPS);

    const usual = steps.toSorted((a, b) => a.length - b.length)[Math.floor(STEPS / 2)];
    expect(usual.length, usual.join("\n")).toBeLessThanOrEqual(15);
    expect(usual.filter((text) => text.startsWith('insert into "events"'))).toHaveLength(1);
    if (url) expect((await sql`select 1 from dbos.workflow_status`.execute(store.db)).rows).toHaveLength(1);
  },
);

test("however often replicas collide over DBOS's queue, each polls it several times a second", () => {
  const state = { queue: { name: "worker", minPollingIntervalMs: 50 }, currentPollingMs: 50 };
  for (let count = 0; count < 20; count++) wfQueueRunner.adjustInterval({ logger: { warn() {} } }, state, true);
  expect(state.currentPollingMs).toBe(200);
});
