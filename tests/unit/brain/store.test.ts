import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { sql } from "kysely";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { jobRoutes } from "../../../brain/api/routes/job-routes.ts";
import { machineRoutes } from "../../../brain/api/routes/machine-routes.ts";
import { messageRoutes } from "../../../brain/api/routes/message-routes.ts";
import { taskRoutes } from "../../../brain/api/routes/task-routes.ts";
import { attach, receiveReport, takeFrames } from "../../../brain/machines/dispatch.ts";
import {
  createJob,
  endJob,
  expireUnofferedJobs,
  getJob,
  stopJob,
  withdrawOpenJobs,
} from "../../../brain/machines/jobs.ts";
import { getMachine } from "../../../brain/machines/machines.ts";
import { readLog } from "../../../brain/sessions/log.ts";
import { append } from "../../../brain/sessions/sessions.ts";
import { feedCursor, pruneFeed, readFeed } from "../../../brain/store/feed.ts";
import { forgetOldKeys, once } from "../../../brain/store/idempotency.ts";
import { openStore } from "../../../brain/store/store.ts";
import { createTask } from "../../../brain/tasks/tasks.ts";
import { recordMessage } from "../../../brain/threads/threads.ts";
import { JobState, ReportSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { HelloSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";
import { DAY_MS } from "../../support/shifted-clock.ts";

const link = { machineId: "machine_a", linkId: "link_1", journalId: "j" };
const news = { type: "machine", name: "laptop", online: true };

describe.each(has("postgres") ? ["sqlite", "postgres"] : ["sqlite"])("on %s", (engine) => {
  let postgres;
  let folder;
  let location;
  let store;
  let now;

  beforeAll(async () => {
    if (engine === "postgres") postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());
  beforeEach(async () => {
    folder = mkdtempSync(join(tmpdir(), "farhand-store-"));
    location = { engine, path: join(folder, "brain.db"), url: await postgres?.createDatabase() };
    now = Date.parse("2030-01-01");
    store = await openStore(location, () => now);
    const machine = { id: link.machineId, name: "laptop", pairedAt: now, presenceAt: now };
    await store.db.insertInto("machines").values(machine).execute();
  });
  afterEach(async () => {
    await store.close();
    rmSync(folder, { recursive: true });
  });

  test.runIf(engine === "sqlite")(
    "a write to a full database fails with that cause, and the next one works",
    async () => {
      await sql`pragma max_page_count = 1`.execute(store.db);
      const rename = (name) =>
        store.transact(({ db }) => db.updateTable("machines").set({ name }).where("id", "=", link.machineId).execute());
      await expect(rename("x".repeat(1 << 20))).rejects.toThrow("disk is full");
      await rename("desk");
      expect((await getMachine(store.db, link.machineId)).name).toBe("desk");
    },
  );

  /** One turn's jobs, each waiting for the one before. */
  async function turn(...kinds) {
    const ids = [];
    for (const kind of kinds) {
      const operation = { case: kind, value: { line: "true", path: "a" } };
      const job = { machineId: link.machineId, operation, trust: "owner", scope: "s", waitsFor: ids.at(-1) };
      ids.push((await store.transact((tx) => createJob(tx, job))).id);
    }
    return ids;
  }
  const sent = async (on = link) =>
    (await store.transact((tx) => takeFrames(tx, on))).map((frame) => `${frame.case} ${frame.value.ticket.id}`);
  const report = (id, state, fields) =>
    store.transact((tx) => receiveReport(tx, link, create(ReportSchema, { id, state, ...fields })));
  const states = (ids) => Promise.all(ids.map(async (id) => (await getJob(store.db, id)).state));
  const input = (text) => ({ kind: "input", source: "notice", text });

  function list(path, query = {}, params = {}) {
    const routes = [...jobRoutes, ...machineRoutes, ...messageRoutes, ...taskRoutes];
    const route = routes.find((route) => route.method === "get" && route.path === path);
    return route.handle({ caller: { scope: "full" }, store, params, query: route.query?.parse(query) });
  }

  test("opening a database again keeps its rows, and one from a newer release is refused", async () => {
    const ids = await turn("command");
    await store.close();
    store = await openStore(location);
    expect(await states(ids)).toEqual(["queued"]);

    await sql`insert into migrations select max(version) + 1 from migrations`.execute(store.db);
    await store.close();
    await expect(openStore(location)).rejects.toThrow(/schema version .*\nUpgrade Farhand/);
  });

  test("a transaction that fails leaves no row, feed entry or hint, and one that commits hints only then", async () => {
    const hinted = vi.fn();
    store.listen("wake:router", hinted);
    const work = (outcome) => async (tx) => {
      await append(tx, "router", input("hello"), "waking");
      tx.publish(news);
      expect(hinted).not.toHaveBeenCalled();
      return outcome();
    };

    await expect(store.transact(work(() => Promise.reject(new Error("no"))))).rejects.toThrow("no");
    expect([await readLog(store.db, "router"), await feedCursor(store.db), hinted.mock.calls]).toEqual([[], 0, []]);
    await store.transact(work(() => {}));
    expect(hinted).toHaveBeenCalledOnce();
  });

  test("a job's first end is final, whatever is reported late", async () => {
    const [id] = await turn("command");
    await sent();
    await report(id, JobState.RUNNING);
    await report(id, JobState.ACCEPTED);
    expect(await states([id])).toEqual(["running"]);

    const answers = [await report(id, JobState.EXITED, { exitCode: 3 }), await report(id, JobState.LOST)];
    await report(id, JobState.RUNNING);
    await store.transact((tx) => endJob(tx, id, { state: "stopped" }));

    expect(answers.flat()).toEqual(Array(2).fill({ case: "acknowledgement", value: { jobId: id } }));
    expect(await getJob(store.db, id)).toMatchObject({ state: "exited", exitCode: 3 });
  });

  test("each link carries an open job once, cancels first, and after a restore only cancels", async () => {
    const [[first], [second]] = [await turn("command"), await turn("command")];
    expect([await sent(), await sent()]).toEqual([[`offer ${first}`, `offer ${second}`], []]);
    await store.transact((tx) => stopJob(tx, second));
    expect(await sent({ ...link, linkId: "link_2" })).toEqual([`cancel ${second}`, `offer ${first}`]);

    const [third] = await turn("command");
    expect(await store.transact(withdrawOpenJobs)).toBe(3);
    expect(await sent()).toEqual([first, second, third].map((id) => `cancel ${id}`));
    const hello = create(HelloSchema, { retainedJobIds: [first, "job_unknown"] });
    expect(await store.transact((tx) => attach(tx, link, hello))).toEqual(["job_unknown"]);
  });

  test("a turn's job waits for a file job to finish, and for a command only to start", async () => {
    const [edit, command, read] = await turn("edit", "command", "read");
    expect(await sent()).toEqual([`offer ${edit}`]);
    await report(edit, JobState.RUNNING);
    expect(await sent()).toEqual([]);
    await report(edit, JobState.EXITED);
    expect(await sent()).toEqual([`offer ${command}`]);
    await report(command, JobState.RUNNING);
    expect(await sent()).toEqual([`offer ${read}`]);
  });

  test("a failed edit skips the rest of its turn, even past a stopped job, and a failed read skips nothing", async () => {
    const ids = await turn("read", "edit", "command", "read", "command");
    await store.transact((tx) => stopJob(tx, ids[2]));
    for (const id of ids.slice(0, 2)) {
      expect(await sent()).toEqual([`offer ${id}`]);
      await report(id, JobState.FAILED);
    }
    expect(await states(ids)).toEqual(["failed", "failed", "stopped", "failed", "failed"]);
    expect(await sent()).toEqual([]);
  });

  test("a job expires after a day only if it was never offered", async () => {
    const offered = await turn("command");
    await sent();
    const ids = [...offered, ...(await turn("edit", "command"))];
    now += DAY_MS - 1000;
    await store.transact(expireUnofferedJobs);
    expect(await states(ids)).toEqual(["queued", "queued", "queued"]);
    now += 2000;
    await store.transact(expireUnofferedJobs);
    expect(await states(ids)).toEqual(["queued", "expired", "expired"]);
  });

  test("a NUL survives in events and output, and cuts no other text short", async () => {
    const [id] = await turn("command");
    await report(id, JobState.EXITED, { reason: "a\0b", output: { size: 3n, head: Buffer.from([0, 255, 0]) } });
    await store.transact((tx) => append(tx, "router", input("a\0b"), "passive"));
    await store.transact((tx) => recordMessage(tx, "main", "user", "a\0b\ud800"));

    const { reason, outputHead } = await getJob(store.db, id);
    expect([reason, [...outputHead]]).toEqual(["a\ufffdb", [0, 255, 0]]);
    expect(await readLog(store.db, "router")).toMatchObject([{ text: "a\0b" }]);
    expect((await list("/v1/threads/{thread}/messages", {}, { thread: "main" })).items[0].text).toBe("a\ufffdb\ufffd");
  });

  test("a reader whose cursor has been pruned is told of the gap", async () => {
    await store.transact(async (tx) => tx.publish(news));
    await store.db.updateTable("counters").set({ value: 20_000 }).execute();
    await store.transact(async (tx) => tx.publish(news));
    await pruneFeed(store.db);

    expect(await readFeed(store.db, 0)).toMatchObject([{ type: "gap", cursor: 20_000 }, { cursor: 20_001 }]);
    expect(await readFeed(store.db, 20_000)).toMatchObject([news]);
  });

  test("an idempotency key holds for a week", async () => {
    const answers = [];
    for (const days of [0, 6, 2]) {
      now += days * DAY_MS;
      await store.transact(forgetOldKeys);
      answers.push(await store.transact((tx) => once(tx, "key", "request", async () => days)));
    }
    expect(answers).toEqual([0, 0, 2]);
  });

  test("every list pages in its order, also through rows of the same instant", async () => {
    const jobs = await turn("command", "command", "command");
    const machine = await getMachine(store.db, link.machineId);
    const tasks = [];
    for (const text of ["a", "b", "c"]) {
      const task = { machine, title: text, brief: text, folder: "", threadId: "main" };
      tasks.push((await store.transact((tx) => createTask(tx, task, { trust: "owner", triggerIds: [] }))).id);
      await store.transact((tx) => recordMessage(tx, "main", "user", text));
    }
    async function all(path, query) {
      const page = await list(path, { ...query, limit: 2 }, { thread: "main" });
      const rest = page.next ? await all(path, { ...query, after: page.next }) : [];
      return [...page.items.map(({ id, text, name }) => id ?? text ?? name), ...rest];
    }

    expect(await all("/v1/jobs", { machine: "laptop", task: "s" })).toEqual(jobs.reverse());
    expect(await all("/v1/jobs", { task: "other" })).toEqual([]);
    expect(await all("/v1/tasks")).toEqual(tasks.sort().reverse());
    expect(await all("/v1/machines")).toEqual(["laptop"]);
    expect(await all("/v1/threads/{thread}/messages")).toEqual(["a", "b", "c"]);
    expect(await all("/v1/threads/{thread}/messages", { last: 1 })).toEqual(["c"]);
  });
});
