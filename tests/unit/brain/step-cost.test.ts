/** What a Worker's step asks of the database, with the real scheduler or queue and the real pumps. */
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { wfQueueRunner } from "@dbos-inc/dbos-sdk/internal/wfqueue";
import { PostgresDriver, SqliteDriver, sql } from "kysely";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { tellOfPlainEnds } from "../../../brain/calls/awaited-jobs.ts";
import { startScheduler } from "../../../brain/loop/scheduler.ts";
import { serveLink } from "../../../brain/machines/link.ts";
import { POLICY, setBases } from "../../../brain/memory/tuning.ts";
import { joinReplicas } from "../../../brain/replicas/membership.ts";
import { startStepQueue } from "../../../brain/replicas/step-queue.ts";
import { startUpkeep } from "../../../brain/upkeep/pumps.ts";
import { startReconciling } from "../../../brain/upkeep/reconcile.ts";
import { JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { DaemonFrameSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { LINK_VERSIONS } from "../../../common/versions.ts";
import { does, makeRig } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";

const UPKEEP = { tasksAtOnce: 8, retentionDays: { logs: 90, history: 730 }, batchSeconds: 60, remote: new Map() };
const STEPS = 11;
const ENGINES = has("postgres") ? ["SQLite", "PostgreSQL"] : ["SQLite"];
/** From one model call to the next: the step's commit, the offer, three reports, the result and the next step's reads. */
const JOB_STEP_STATEMENTS = { SQLite: 52, PostgreSQL: 57 };

let postgres;
beforeAll(async () => {
  postgres = has("postgres") ? await startPostgres() : undefined;
});
afterAll(() => postgres?.stop());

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

/** A real link to a machine that reports each job as accepted, running and exited, all at once. */
async function linkMachine(store) {
  await store.db.insertInto("machines").values({ id: "machine_a", name: "a", pairedAt: 0, presenceAt: 0 }).execute();
  await store.db.updateTable("tasks").set({ machineId: "machine_a" }).execute();
  const say = (kind, value) => call.push(create(DaemonFrameSchema, { frame: { case: kind, value } }));
  const call = new Duplex({
    objectMode: true,
    read() {},
    write({ frame }, _encoding, done) {
      for (const state of frame.case === "offer" ? [JobState.ACCEPTED, JobState.RUNNING, JobState.EXITED] : [])
        say("report", { id: frame.value.ticket.id, state, exitCode: 0 });
      done();
    },
  });
  call.getAuthContext = () => ({ sslPeerCertificate: { valid_to: "2999-01-01", subject: { CN: "machine_a" } } });
  const [dropped, fetchers] = [new AbortController(), new Map()];
  const context = { store, term: () => ({ id: "link" }), heartbeatMs: 60_000, fetchers, tellWorker: tellOfPlainEnds };
  const ended = serveLink(context, call, dropped);
  say("hello", { versions: LINK_VERSIONS, journalId: "journal" });
  await expect.poll(() => fetchers.size).toBe(1);
  return {
    stop() {
      dropped.abort();
      return ended;
    },
  };
}

/**
 * Runs a Worker that makes the same call in every turn. Returns the statements of a usual step. That is
 * one of the cheaper ones, because on a busy computer reports arrive apart, and cost more.
 * DBOS's queue can be started only once in a process.
 */
async function usualStep(engine, call, { usesQueue = false } = {}) {
  // What the clock brings comes with or without steps.
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const url = engine === "PostgreSQL" ? await postgres.createDatabase() : undefined;
  const statements = recordStatements(url ? PostgresDriver : SqliteDriver);
  const steps = [];
  async function model(_request, { signal }) {
    // The pumps' first runs are no step's doing.
    while (steps.length === 0 && statements.splice(0).length > 0) await sleep(200);
    if (steps.push(statements.splice(0)) < STEPS) return does(call(steps.length));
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
    await linkMachine(store),
    ...startUpkeep(store, UPKEEP),
    startReconciling(store, { isLeader: () => true, term: () => ({ id: "link" }) }, new Map()),
    url && usesQueue
      ? await startStepQueue(store, { url, callsAtOnce: 16, roleOf, membership })
      : startScheduler(store, roleOf, ["worker"]),
    ...(membership ? [membership] : []),
  ];
  onTestFinished(() => Promise.all(parts.map((part) => part.stop())));
  await expect.poll(() => steps.length).toBe(STEPS);
  return { store, usual: steps.toSorted((a, b) => a.length - b.length)[Math.floor(STEPS / 3)] };
}

test.each(ENGINES)(
  "on %s, a Worker's step takes at most 15 statements, and only the first of a run is queued",
  async (engine) => {
    const { store, usual } = await usualStep(engine, () => ["recall", { query: "brief" }], { usesQueue: true });
    expect(usual.length, usual.join("\n")).toBeLessThanOrEqual(15);
    expect(usual.filter((text) => text.startsWith('insert into "events"'))).toHaveLength(1);
    if (engine === "PostgreSQL")
      expect((await sql`select 1 from dbos.workflow_status`.execute(store.db)).rows).toHaveLength(1);
  },
);

test.each(ENGINES)(
  "on %s, a step that runs a command takes three transactions, and reads no old jobs",
  async (engine) => {
    const { store, usual } = await usualStep(engine, (turn) => ["start", { command: `echo ${turn}` }]);
    expect(usual.length, usual.join("\n")).toBeLessThanOrEqual(JOB_STEP_STATEMENTS[engine]);
    expect(usual.filter((text) => text === "commit")).toHaveLength(3);
    if (engine !== "SQLite") return;
    for (const text of usual.filter((text) => text.includes('"jobs"'))) {
      const { rows } = await sql.raw(`explain query plan ${text}`).execute(store.db);
      for (const { detail } of rows)
        expect(detail, text).not.toMatch(/^SCAN jobs|USING INDEX jobs_(of_machine|by_age)/);
    }
  },
);

test("however often replicas collide over DBOS's queue, each polls it several times a second", () => {
  const state = { queue: { name: "worker", minPollingIntervalMs: 50 }, currentPollingMs: 50 };
  for (let count = 0; count < 20; count++) wfQueueRunner.adjustInterval({ logger: { warn() {} } }, state, true);
  expect(state.currentPollingMs).toBe(200);
});
