/** Each race holds one transaction open on one connection, while its rival runs on another. */
import { create } from "@bufbuild/protobuf";
import { sql } from "kysely";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startTaskJob } from "../../../brain/calls/awaited-jobs.ts";
import { receiveReport, takeFrames } from "../../../brain/machines/dispatch.ts";
import { createJob, endJob, getJob, stopJob } from "../../../brain/machines/jobs.ts";
import { listNotes, saveNote } from "../../../brain/memory/notes.ts";
import { POLICY, setBases } from "../../../brain/memory/tuning.ts";
import { standingOf, today } from "../../../brain/models/budget.ts";
import { readLog } from "../../../brain/sessions/log.ts";
import { append } from "../../../brain/sessions/sessions.ts";
import { readFeed } from "../../../brain/store/feed.ts";
import { openStore } from "../../../brain/store/store.ts";
import { messagePeer } from "../../../brain/tasks/peers.ts";
import { getTask } from "../../../brain/tasks/tasks.ts";
import { tellRouter, wholeInbox } from "../../../brain/triggers/inbox.ts";
import { advanceTasks } from "../../../brain/upkeep/advance.ts";
import { carryOutDuties, createDutyFinder } from "../../../brain/upkeep/duties.ts";
import { startUpkeep } from "../../../brain/upkeep/pumps.ts";
import { startReconciling } from "../../../brain/upkeep/reconcile.ts";
import { JobState, ReportSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { does } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { twoReplicas } from "../../support/races.ts";
import { has } from "../../support/real-parts.ts";
import { gate } from "../../support/scripts.ts";

const link = { machineId: "a", linkId: "one link", journalId: "j" };
const command = { case: "command", value: { line: "true" } };
const jobOn = (machineId) => (tx) => createJob(tx, { machineId, operation: command, trust: "owner", scope: "s" });
const eventually = (read) => expect.poll(read, { interval: 10, timeout: 30_000 });

describe.runIf(has("postgres"))("on PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  test("commits for different machines overlap, on one replica and across two, however long one machine's line is", async () => {
    const { one, two, hold } = await twoReplicas(postgres);
    const held = await hold(one, "a", jobOn("a"));
    const inLine = [one, two].flatMap((store) => Array.from({ length: 10 }, () => store.transactOn("a", jobOn("a"))));

    for (const store of [one, two]) await store.transactOn("b", jobOn("b"));

    const jobs = await Promise.all([held.finish(), ...inLine]);
    // The machine answers `lost` for a job that isn't newer than those before it.
    expect(new Set(jobs.map(({ createdAt }) => createdAt)).size).toBe(21);
  });

  test("a job's first end is final when two replicas hear of different ends, and both are acknowledged", async () => {
    const { one, two, db, hold, race } = await twoReplicas(postgres);
    const { id } = await one.transact(jobOn("a"));
    const reporting = (state) => (tx) => receiveReport(tx, link, create(ReportSchema, { id, state, exitCode: 3 }));

    const first = await hold(one, "a", reporting(JobState.EXITED));
    const answers = await race(first, () => two.transactOn("a", reporting(JobState.LOST)));

    expect(answers.flat()).toEqual(Array(2).fill({ case: "acknowledgement", value: { jobId: id } }));
    expect(await getJob(db, id)).toMatchObject({ state: "exited", exitCode: 3 });
  });

  test("a job that is stopped while it is being offered is left for its machine to end", async () => {
    const { one, two, db, hold, race } = await twoReplicas(postgres);
    const { id } = await one.transact(jobOn("a"));

    await race(await hold(one, "a", (tx) => takeFrames(tx, link)), () => two.transact((tx) => stopJob(tx, id)));

    expect(await getJob(db, id)).toMatchObject({ state: "queued", cancel: "stop" });
  });

  test("two replicas that start tasks at once keep to the limit, whatever isolation the server has as its default", async () => {
    const { one, db, url, hold, race, taskOn } = await twoReplicas(postgres);
    await sql
      .raw(`alter database ${url.split("/").at(-1)} set default_transaction_isolation = serializable`)
      .execute(db);
    const late = await openStore({ engine: "postgres", url });
    onTestFinished(late.close);
    const ids = [await taskOn("a"), await taskOn("b")];
    const starting = (tx) => advanceTasks(tx, 1);

    await race(await hold(one, undefined, starting), () => late.transact(starting));

    expect(await Promise.all(ids.map(async (id) => (await getTask(db, id)).state))).toEqual(["working", "queued"]);
  });

  test("an exclusive transaction goes before the machines' transactions that ask after it", async () => {
    const { one, two, hold, start } = await twoReplicas(postgres);
    const order = [];
    const held = await hold(one, "a");
    const exclusive = await start(() => two.transact(async () => order.push("exclusive")));
    const later = await start(() => one.transactOn("b", async () => order.push("later")));

    order.push("first");
    await Promise.all([held.finish(), exclusive.result, later.result]);

    expect(order).toEqual(["first", "exclusive", "later"]);
  });

  test("a feed entry waits for the one before it, so a reader never passes over one", async () => {
    const { one, two, db, hold, start } = await twoReplicas(postgres);
    const publishing = (name) => async (tx) => tx.publish({ type: "machine", name, online: true });
    // This keeps the first writer between taking its cursor and committing.
    const obstacle = await hold(
      two,
      "m",
      (tx) => sql`insert into feed values (1, 0, '')`.execute(tx.db),
      () => Promise.reject(new Error("Undone.")),
    );
    const first = await start(() => one.transactOn("a", publishing("a")));
    const second = await start(() => two.transactOn("b", publishing("b")));
    expect(await readFeed(db, 0)).toEqual([]);

    await Promise.all([obstacle.finish().catch(() => {}), first.result, second.result]);

    expect((await readFeed(db, 0)).map(({ cursor, name }) => `${cursor} ${name}`)).toEqual(["1 a", "2 b"]);
  });

  test("events that two machines give one session at once are numbered with no hole, though a writer fails", async () => {
    const { one, two, db, hold, start } = await twoReplicas(postgres);
    const appending = (text) => (tx) => append(tx, "router", { kind: "input", source: "notice", text }, "passive");
    const doomed = await hold(one, "m", appending("undone"), () => Promise.reject(new Error("No.")));
    const rivals = [
      await start(() => one.transactOn("a", appending("kept"))),
      await start(() => two.transactOn("b", appending("kept"))),
    ];

    await Promise.all([doomed.finish().catch(() => {}), ...rivals.map(({ result }) => result)]);

    expect((await readLog(db, "router")).map(({ seq, text }) => `${seq} ${text}`)).toEqual(["1 kept", "2 kept"]);
  });

  test.each([
    ["plainly", (tx, work) => work(tx)],
    ["as one item of many", (tx, work) => tx.attempt("report", () => work(tx))],
    ["by code that catches every error", (tx, work) => work(tx).catch(() => {})],
  ])("an outsider's report and the owner's, made %s on two machines, never share a batch", async (_how, within) => {
    const { one, two, db, hold, race, taskOn } = await twoReplicas(postgres);
    const taskId = await taskOn("a");
    const reporting = (trust) => (tx) =>
      tellRouter(tx, { kind: "report", shown: "Done.", threadId: "main", taskId, trust });
    const first = await hold(one, "a", (tx) => within(tx, reporting("outsider")));
    await race(first, () => two.transactOn("b", (tx) => within(tx, reporting("owner"))));

    const items = await wholeInbox(db, "router");
    expect(items.map(({ trust }) => trust).sort()).toEqual(["outsider", "owner"]);
    expect(items.map(({ seq }) => seq === null)).toEqual([false, true]);
  });

  test("a note that two machines propose at once is kept once", async () => {
    const { one, two, db, hold, race } = await twoReplicas(postgres);
    const proposing = (tx) => saveNote(tx, { text: "Use pnpm.", author: "worker", state: "proposed" });

    await race(await hold(one, "a", proposing), () => two.transactOn("b", proposing));

    expect(await listNotes(db)).toHaveLength(1);
  });

  test("a message from another machine lowers a Worker's trust before its commit or after, never during it", async () => {
    const { one, two, db, hold, race, say, taskOn } = await twoReplicas(postgres);
    await say("Do both.");
    const triggerIds = (await db.selectFrom("triggers").select("id").execute()).map(({ id }) => id);
    const [receiver, sender] = [
      await taskOn("a", { triggerIds }),
      await taskOn("b", { triggerIds, trust: "outsider" }),
    ];
    const trustOf = async (tx) => (await getTask(tx.db, receiver)).trust;

    const [trustAtCommit] = await race(await hold(one, "a", trustOf, trustOf), () =>
      two.transactOn("b", async (tx) => messagePeer(tx, await getTask(tx.db, sender), receiver, "Hello.")),
    );

    expect([trustAtCommit, await trustOf({ db })]).toEqual(["owner", "outsider"]);
  });

  test("of two transactions in a deadlock both commit, and each has its effects once", async () => {
    const { one, two, db } = await twoReplicas(postgres);
    const totals = { calls: 0, input: 0, cached: 0, output: 0, cost: 0, unpriced: 0 };
    const row = (day) => ({ day, sessionId: "router", role: "router", model: "main", ...totals });
    await db.insertInto("spend").values(["x", "y"].map(row)).execute();
    const [hinted, holding] = [vi.fn(), { x: gate(), y: gate() }];
    for (const store of [one, two]) store.listen("prune", hinted);
    let runs = 0;
    const adding = (first, second) => async (tx) => {
      runs++;
      await sql`set local deadlock_timeout = 20`.execute(tx.db);
      const add = (day) => sql`update spend set calls = calls + 1 where day = ${day}`.execute(tx.db);
      tx.hint("prune");
      tx.publish({ type: "machine", name: first, online: true });
      await add(first);
      holding[first].open();
      await holding[second].opened;
      await tx.attempt("add", () => add(second));
    };

    await Promise.all([one.transactOn("a", adding("x", "y")), two.transactOn("b", adding("y", "x"))]);

    expect(await db.selectFrom("spend").select("calls").execute()).toEqual([{ calls: 2 }, { calls: 2 }]);
    expect([runs, hinted.mock.calls.length, (await readFeed(db, 0)).length]).toEqual([3, 2, 2]);
  });

  test("a Worker's commit waits for its own machine alone, and the ledger adds up over all", async () => {
    const { two, db, hold, start, step, taskOn } = await twoReplicas(postgres, () =>
      does(["start", { command: "true" }]),
    );
    const machines = ["a", "b", "m", "b", "m", "b", "m"];
    const tasks = [];
    for (const machine of machines) tasks.push(await taskOn(machine));
    await two.transact((tx) => advanceTasks(tx, 10));
    const countJobs = async () => (await db.selectFrom("jobs").select("id").execute()).length;

    // A brain's first call is admitted in an exclusive transaction.
    await step(tasks.pop());
    const held = await hold(two, "a");
    const waiting = await start(() => step(tasks[0]));
    await Promise.all(tasks.slice(1).map((id) => step(id)));
    expect(await countJobs()).toBe(6);
    await Promise.all([held.finish(), waiting.result]);

    expect(await countJobs()).toBe(7);
    const { tokens } = await standingOf(db, today(two.now(), "UTC"), { usd: 1, tokens: 1 });
    expect(tokens).toBe(7 * 110);
  });

  describe("reconciling", () => {
    /** Each task has started, and waits for a command. */
    async function withJobs(machines) {
      const world = await twoReplicas(postgres);
      await world.addMachine("c", "one other link");
      const jobs = [];
      for (const machine of machines) {
        const taskId = await world.taskOn(machine);
        const job = await world.one.transact(async (tx) => {
          await advanceTasks(tx, 1000);
          return startTaskJob(tx, taskId, { reply: 1, index: 0 }, command);
        });
        jobs.push(job);
      }
      return {
        ...world,
        jobs,
        end: (store, { id, machineId }) =>
          store.transactOn(machineId, (tx) => endJob(tx, id, { state: "exited", exitCode: 0 })),
        awaited: async () =>
          (await world.db.selectFrom("awaitedJobs").select("jobId").execute()).map((row) => row.jobId),
        reconcile(store, id, isLeader) {
          const running = startReconciling(store, { term: () => ({ id }), isLeader: () => isLeader }, new Map());
          onTestFinished(running.stop);
          return running;
        },
      };
    }

    test("a machine is tended by the replica that holds its link, and by the leader once it is offline", async () => {
      const { one, two, db, jobs, end, awaited, reconcile } = await withJobs(["a", "b", "c"]);
      await db.updateTable("machines").set({ linkId: null }).where("id", "=", "c").execute();
      for (const job of jobs) await end(one, job);

      const follower = reconcile(two, "two", false);
      await eventually(awaited).not.toContain(jobs[1].id);
      await follower.stop();
      expect((await awaited()).sort()).toEqual([jobs[0].id, jobs[2].id].sort());

      reconcile(one, "one", true);
      await eventually(awaited).toEqual([]);
    });

    test("a machine whose lock is stuck holds up no other's results", async () => {
      const { one, two, jobs, end, hold, awaited, reconcile } = await withJobs(["a", "c"]);
      await end(one, jobs[0]);
      const stuck = await hold(two, "a");
      reconcile(one, "one", true);

      await end(one, jobs[1]);

      await eventually(awaited).toEqual([jobs[0].id]);
      await stuck.finish();
      await eventually(awaited).toEqual([]);
    });

    test("a job's end is found and told without reading the rows of other tasks or machines", async () => {
      const { one, db, jobs } = await withJobs(["a"]);
      const machine = "case when i % 2 = 0 then 'a' else 'm' || i end";
      const others = [
        "machines (id, name, paired_at, presence_at, link_id) select 'm' || i, 'm' || i, 0, 0, 'one link'",
        "sessions (id, role, state, created_at) select 't' || i, 'worker', 'active', 0",
        `tasks (id, title, brief, machine_id, folder, preset, thread_id, trust, is_ahead, state, created_at, started_at)
          select 't' || i, '', '', ${machine}, '', '{}', 'main', 'owner', 0, 'working', 0, 0`,
        "folders (task_id, place, asked, outsiders, state) select 't' || i, 'own', '', 0, 'ready'",
        `jobs (id, machine_id, scope, kind, summary, state, created_at)
          select 'j' || i, ${machine}, 't' || i, 'command', '', 'queued', i`,
        "awaited_jobs (job_id, task_id, reply_seq, call_index, background) select 'j' || i, 't' || i, 1, 0, 0",
      ];
      for (const rows of others) await sql.raw(`insert into ${rows} from generate_series(1, 900) as i`).execute(db);
      await sql`analyze machines, sessions, tasks, folders, jobs, awaited_jobs`.execute(db);
      const [{ id, scope }] = jobs;

      const [duties, rowsRead] = await one.transactOn("a", async (tx) => {
        const counting = sql`select sum(seq_tup_read + idx_tup_fetch)::int as read from pg_stat_xact_user_tables`;
        const count = async () => (await counting.execute(tx.db)).rows[0].read;
        const before = await count();
        await receiveReport(tx, link, create(ReportSchema, { id, state: JobState.EXITED, exitCode: 0 }));
        const due = await createDutyFinder({ db: tx.db, now: one.now }).ofTask(scope);
        await carryOutDuties(tx, scope, new Set(due.map(({ duty }) => duty)));
        await advanceTasks(tx, 1000);
        return [due, (await count()) - before];
      });

      expect(duties).toEqual([{ duty: "tellOfEnds", taskId: scope }]);
      // Planning reads some too. This machine alone has 450 other tasks.
      expect(rowsRead).toBeLessThan(400);
    });

    test("with nothing due the pumps take no lock, though tasks run, queue and wait for their machine", async () => {
      const { one, db, taskOn, reconcile } = await withJobs(["a"]);
      await db.updateTable("machines").set({ linkId: null }).where("id", "=", "b").execute();
      for (const machine of ["a", "b"]) await taskOn(machine);
      await db.deleteFrom("outbox").execute();
      await one.transact((tx) => setBases(tx, new Map([[POLICY, "Leave it."]])));
      const locking = [vi.spyOn(one, "transact"), vi.spyOn(one, "transactOn")];
      const reading = vi.spyOn(one, "transactIfDue");
      const settings = { tasksAtOnce: 1, retentionDays: { logs: 30, history: 30 }, batchSeconds: 1, remote: new Map() };
      const pumps = [...startUpkeep(one, settings), reconcile(one, "one", true)];
      onTestFinished(() => Promise.all(pumps.map((pump) => pump.stop())));

      // Expiry and retention run at the start, and then only every minute or hour.
      await eventually(
        () => reading.mock.settledResults.filter(({ type }) => type === "fulfilled").length,
      ).toBeGreaterThan(3);
      for (const spy of [...locking, reading]) spy.mockClear();
      await eventually(() => reading.mock.calls.length).toBeGreaterThan(1);
      await Promise.all(pumps.map((pump) => pump.stop()));

      expect(locking.flatMap((spy) => spy.mock.calls)).toEqual([]);
    });
  });
});
