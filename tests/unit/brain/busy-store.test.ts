/** Load is no outage, an outage loses no reply, and a lost hint only delays. */
import { sql } from "kysely";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { step } from "../../../brain/loop/step.ts";
import { standingOf, today } from "../../../brain/models/budget.ts";
import { closeCalls } from "../../../brain/models/ledger.ts";
import { changeTimeZone } from "../../../brain/models/zone-change.ts";
import { joinReplicas } from "../../../brain/replicas/membership.ts";
import { Outage } from "../../../brain/store/outage.ts";
import { Connection, connectionTo } from "../../../brain/store/postgres-connections.ts";
import { openStore } from "../../../brain/store/store.ts";
import { does } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";
import { gate } from "../../support/scripts.ts";
import { startRig } from "../../support/test-rig.ts";

const recalls = does(["recall", { query: "brief" }]);
const totals = (rig) =>
  rig.store.db
    .selectFrom("spend")
    .select(["day", "sessionId", "calls", "input", "output"])
    .orderBy("sessionId")
    .execute();

function fakeTimers(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
}

test.each(["before its commit", "that hides its commit"])(
  "a paid reply outlasts an outage %s, and is logged and counted once",
  async (when) => {
    const rig = await startRig(() => recalls);
    const { store } = rig;
    const id = await rig.begin("Think.");
    const { transactOn } = store;
    vi.spyOn(store, "transactOn").mockImplementationOnce(async (...given) => {
      if (when === "that hides its commit") await transactOn(...given);
      throw new Outage("The database can't be reached.");
    });
    const { signal } = new AbortController();
    await step(store, rig.roles.worker, id, signal, { stopping: signal });

    expect(rig.requests).toHaveLength(1);
    expect((await rig.log(id)).filter(({ kind }) => kind === "reply")).toHaveLength(1);
    const amounts = { day: "2030-01-01", calls: 1, input: 100, output: 10 };
    expect(await totals(rig)).toEqual(["", id].map((sessionId) => ({ sessionId, ...amounts })));
  },
);

test.each([
  ["nothing", async () => {}, "2030-01-01"],
  ["the sweep of open calls", (tx) => closeCalls(tx, tx.now + 1), "2030-01-01"],
  ["a change of zone", (tx) => changeTimeZone(tx, { chosen: "Pacific/Kiritimati" }), "2030-01-02"],
])("a call counts while it runs, and once when it ends, with %s in between", async (_name, meanwhile, day) => {
  const spent = async (zone) =>
    (await standingOf(rig.store.db, today(rig.clock.now, zone), { usd: 1, tokens: 1 })).tokens;
  let guess;
  const rig = await startRig([
    recalls,
    async () => {
      guess = (await spent("UTC")) - 110;
      await rig.store.transact(meanwhile);
      return recalls;
    },
  ]);
  const id = await rig.begin("Think.");
  await rig.step(id);
  await rig.step(id);

  expect(guess).toBeGreaterThan(1000);
  expect(await totals(rig)).toEqual(
    ["", id].map((sessionId) => ({ sessionId, day, calls: 2, input: 200, output: 20 })),
  );
});

test("a health check that waits behind commits finds no trouble, and one that waits behind nothing does", async () => {
  const { store } = await startRig([]);
  fakeTimers("setInterval", "clearInterval");
  const turns = Array.from({ length: 10 }, () => gate());
  const line = turns.map(({ opened }) => store.transact(() => opened));
  const answers = [];
  for (const [index, turn] of turns.slice(0, -1).entries()) {
    const asking = store.trouble();
    turn.open();
    await line[index];
    vi.advanceTimersByTime(3000);
    answers.push(await asking);
  }
  expect(answers).toEqual(Array(9).fill(undefined));

  const asking = store.trouble();
  vi.advanceTimersByTime(3000);
  expect(await asking).toBe("The database doesn't answer.");
  turns.at(-1).open();
  await expect.poll(store.trouble).toBeUndefined();
});

describe.runIf(has("postgres"))("on PostgreSQL", () => {
  let postgres;
  let url;
  let store;
  beforeAll(async () => {
    postgres = await startPostgres();
    url = await postgres.createDatabase();
    store = await openStore({ engine: "postgres", url });
  });
  afterAll(() => store.close().finally(postgres.stop));

  async function join() {
    const membership = await joinReplicas(store, { url, hasModel: true }, () => async () => {});
    onTestFinished(() => membership.stop());
    return membership;
  }
  const one = (db) => sql`select 1 as one`.execute(db).then(({ rows }) => rows[0].one);

  test("a read doesn't wait for a transaction, and waits for a connection as long as it takes", async () => {
    expect(await store.transact(() => one(store.db))).toBe(1);

    const [release, taken] = [gate(), []];
    const holders = [1, 2, 3].map(() => store.db.connection().execute(() => taken.push(1) && release.opened));
    await expect.poll(() => taken).toHaveLength(3);
    fakeTimers("setTimeout", "clearTimeout");
    const waiting = one(store.db);
    await vi.advanceTimersByTimeAsync(10 * 60_000);
    release.open();
    await Promise.all(holders);
    expect(await waiting).toBe(1);
  });

  test("a pump that finds nothing due takes no lock", async () => {
    const [held, release] = [gate(), gate()];
    const holding = store.transact(() => Promise.resolve(held.open()).then(() => release.opened));
    await held.opened;
    const rename = async ({ db }) => {
      const due = await db.selectFrom("threads").select("id").where("id", "=", "none").execute();
      if (due.length > 0) await db.deleteFrom("threads").execute();
    };
    await store.transactIfDue(rename);
    release.open();
    await holding;
    await store.transactIfDue(({ db }) => db.updateTable("counters").set({ value: 7 }).execute());
    expect(await store.db.selectFrom("counters").select("value").execute()).toContainEqual({ value: 7 });
  });

  test("a paid reply outlasts a newer replica's migration, which makes prepared statements stale", async () => {
    const postgresUrl = await postgres.createDatabase();
    async function afterMigration() {
      await sql`alter table tasks add column newer text`.execute(rig.store.db);
      return recalls;
    }
    const rig = await startRig([recalls, afterMigration], { postgresUrl });
    const id = await rig.begin("Think.");
    const { signal } = new AbortController();
    for (const _ of [1, 2]) await step(rig.store, rig.roles.worker, id, signal, { stopping: signal });

    const kinds = (await rig.log(id)).map(({ kind }) => kind);
    expect(kinds.filter((kind) => kind === "reply" || kind === "failure")).toEqual(["reply", "reply"]);
  });

  test("a replica whose own beat is late stays a member", async () => {
    const membership = await join();
    const { id } = membership.term();
    await sql`update replicas set seen_at = now() - interval '1 minute'`.execute(store.db);
    const fresh = sql`select id from replicas where seen_at > now() - interval '30 seconds'`;
    await expect.poll(async () => (await fresh.execute(store.db)).rows).toEqual([{ id }]);
  });

  test("hints follow their commits in batches, and a replica's death makes up for those that it lost", async () => {
    await join();
    const other = new Connection(connectionTo(url));
    const heard = [];
    await other.on("notification", ({ payload }) => heard.push(payload.split(" ").slice(1))).connect();
    onTestFinished(() => other.end());
    await other.query("listen farhand");
    const hints = Array.from({ length: 50 }, (_, index) => `machine:${index}`);
    await store.transact(async (tx) => tx.hint("outbox"));
    for (const hint of hints) store.hints.send([hint]);
    await expect.poll(() => heard.flat()).toEqual(["outbox", ...hints]);
    expect(heard.length).toBeLessThan(4);

    const [looks, halts] = [vi.fn(), vi.fn()];
    store.listen("machine:m", looks);
    store.listen("halt:task", halts);
    await other.query("insert into replicas (id, process, has_model, pid, seen_at) values ('a', 'gone', 1, 1, now())");
    await expect.poll(() => looks).toHaveBeenCalled();
    expect(halts).not.toHaveBeenCalled();
  });
});
