import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { DatabaseSync } from "@photostructure/sqlite";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { startPgBouncer } from "../support/pgbouncer.ts";
import { startPostgres } from "../support/postgres.ts";
import { makeComputer, until } from "../support/programs.ts";
import { has, sampled } from "../support/real-parts.ts";
import { startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

const RELEASED = fileURLToPath(new URL("../released/0.1.0/brain.tar.gz", import.meta.url));

const tool = (name) => join(dirname(locate("postgres")), name);

async function query(url, text) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

function rowsIn(file) {
  const database = new DatabaseSync(file, { readOnly: true });
  const tables = database.prepare("select name from sqlite_schema where type = 'table'").all();
  const rowsOf = (name) => database.prepare(`select * from ${name} order by 1`).all();
  const rows = tables.map(({ name }) => [name, new Set(rowsOf(name).map((row) => JSON.stringify(row)))]);
  database.close();
  return Object.fromEntries(rows);
}

describe.skipIf(!has("postgres") || !has("pgbouncer"))("on PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
    await query(await postgres.createDatabase(), "create role farhand login");
  });
  afterAll(() => postgres.stop());

  /** Its user is no superuser. */
  async function newDatabase() {
    const url = await postgres.createDatabase();
    await query(url, `alter database ${url.split("/").at(-1)} owner to farhand`);
    return url.replace("postgres@", "farhand@");
  }

  test.each(sampled([true], [true, false]))(
    "after a restore nothing runs twice, what never started is withdrawn, and what was revoked stays so (PgBouncer: %s)",
    async (pooled) => {
      const direct = await newDatabase();
      const url = pooled ? await startPgBouncer(direct) : direct;
      const world = await startWorld({ script: () => ({ text: "Hello." }), env: { FARHAND_DATABASE_URL: url } });
      const [laptop, desktop] = await Promise.all([world.addMachine(), world.addMachine("desktop", { run: false })]);
      await world.outcome(await world.say("Before."));
      const running = await startGatedJob(world, laptop);
      await laptop.killDaemon();
      const ranSince = await startGatedJob(world, laptop, { away: true });
      const stoppedSince = await startGatedJob(world, desktop, { away: true });
      await world.farhand("token", "create", "leaked");
      expect(await world.farhand("backup", "saved")).toMatchObject({ code: 0, stderr: "" });
      expect(statSync(join(world.server.workspace, "saved")).mode & 0o777).toBe(0o600);
      await world.post(`/v1/jobs/${stoppedSince.id}/stop`);
      await Promise.all([world.farhand("token", "revoke", "leaked"), laptop.startDaemon()]);
      await ranSince.finish();
      await ranSince.ended();
      await world.outcome(await world.say("After."));

      expect((await world.farhand("restore", "saved")).stderr).toContain("already running");
      const watchdog = world.start(["watchdog"], { env: { FARHAND_HOME: join(world.server.root, "elsewhere") } });
      await until(() => watchdog.stderr.includes("is looking"));
      await world.killBrain();
      expect((await world.farhand("restore", "saved")).stderr).toContain("already running");
      await watchdog.kill("SIGKILL");
      const { stdout, stderr } = await world.farhand("restore", "saved");
      expect(stderr + stdout).toMatch(/^Restored saved. Jobs open in it: 3.*\n.*Tokens: leaked/);
      expect([...rowsIn(/is now (.*)\.$/m.exec(stdout)[1]).messages].join()).toContain("After.");
      expect(await query(direct, "select from dbos.workflow_status")).toEqual([]);

      await world.startBrain();
      await Promise.all([desktop.startDaemon(), running.finish(), world.outcome(await world.say("Again."))]);
      expect(await running.ended()).toMatchObject(RAN_ONCE);
      expect(await ranSince.ended()).toMatchObject(RAN_ONCE);
      expect(await stoppedSince.ended()).toMatchObject({ state: "expired", runs: 0 });
      const { items } = await world.get("/v1/threads/main/messages");
      expect(items.map(({ text }) => text)).toEqual(["Before.", "Hello.", "Again.", "Hello."]);
    },
  );

  test("a release's backup goes there and back whole, and a bad file or a failure midway changes nothing", async () => {
    const url = await newDatabase();
    const computer = makeComputer({ FARHAND_DATABASE_URL: url });
    onTestFinished(computer.close);
    const farhand = (args, env) => computer.start("farhand", args, { env }).finished;
    const at = (name) => join(computer.workspace, name);
    mkdirSync(at("old"));
    execFileSync("tar", ["-xzf", RELEASED, "-C", at("old")]);
    expect((await farhand(["backup", "none"])).stderr).toContain("holds no brain");
    await farhand(["backup", "released"], { ...ON_SQLITE, FARHAND_HOME: at("old") });
    expect(await farhand(["restore", "released"])).toMatchObject({ code: 0, stderr: "" });
    // The update moves the first job behind the one that now waits for it.
    await query(
      url,
      `update jobs set waits_for = (select min(id) from jobs) where id = (select max(id) from jobs);
       update jobs set cued = cued where id = (select min(id) from jobs);
       insert into idempotency_keys select n, '', repeat('é\\', 100), 0 from generate_series(100, 6000) n;
       insert into source_state values ('brain', 'models', 'key = "sk-private"', 0)`,
    );
    await farhand(["backup", "first"]);
    const [first, bytes] = [rowsIn(at("first")), readFileSync(at("first"))];
    expect(bytes.includes("sk-private")).toBe(false);
    // Later releases may add columns.
    const parsed = (rows) => [...rows].sort().map((row) => JSON.parse(row));
    for (const table of ["events", "messages", "authority", "instructions", "tokens"])
      expect(parsed(first[table]), table).toMatchObject(parsed(rowsIn(at("released"))[table]));

    writeFileSync(at("changed"), Buffer.from(bytes).fill("X", bytes.indexOf("animals"), bytes.indexOf("animals") + 1));
    writeFileSync(at("cut"), bytes.subarray(0, -4096));
    const edited = (name, statement) => {
      writeFileSync(at(name), bytes);
      const database = new DatabaseSync(at(name));
      database.exec(`pragma application_id = 0; ${statement}`);
      database.close();
    };
    edited("newer", "insert into migrations values (99)");
    // Only PostgreSQL refuses this, after it has taken other tables.
    edited("midway", "delete from messages; update tasks set steps = 'many'");
    const causes = { changed: "checksum", cut: "checksum", newer: "Upgrade Farhand", midway: "invalid input" };
    for (const [file, cause] of Object.entries(causes))
      expect((await farhand(["restore", file])).stderr).toMatch(new RegExp(`${cause}.*\nNothing was changed`));
    expect(readdirSync(join(computer.home, "brain")).filter((name) => !name.includes("lock"))).toEqual([]);
    await farhand(["backup", "second"]);
    expect(rowsIn(at("second"))).toEqual(first);

    // Garbage is collected between the batches of a table, as it would be in a large one.
    writeFileSync(
      at("collect.cjs"),
      "require('v8').setFlagsFromString('--expose-gc'); setInterval(require('vm').runInNewContext('gc'), 20).unref()",
    );
    expect((await farhand(["restore", "second"], { NODE_OPTIONS: "--require ./collect.cjs" })).code).toBe(0);
    expect(await query(url, "select from source_state where value like '%sk-private%'")).toHaveLength(1);
    const [{ next }] = await query(url, "select nextval(pg_get_serial_sequence('calls', 'id'))::integer as next");
    expect(next).toBe(first.calls.size + 1);
    expect((await farhand(["restore", "second"], ON_SQLITE)).code).toBe(0);
    expect(rowsIn(join(computer.home, "brain", "brain.db")).jobs).toEqual(first.jobs);
    expect(existsSync(at("none"))).toBe(false);
  });

  test.runIf(process.env.THOROUGH)(
    "rule 10 holds after a load of pg_dump's file, which the brain notices",
    async () => {
      const [url, copy] = [await newDatabase(), await newDatabase()];
      const world = await startWorld({ env: { FARHAND_DATABASE_URL: url } });
      const desktop = await world.addMachine("desktop", { run: false });
      const stoppedSince = await startGatedJob(world, desktop, { away: true });
      await world.killBrain();
      await world.startBrain();
      expect([(await stoppedSince.view()).state, await world.replies()]).toEqual(["queued", []]);
      execFileSync(tool("psql"), ["-q", copy], { input: execFileSync(tool("pg_dump"), [url]) });
      await world.post(`/v1/jobs/${stoppedSince.id}/stop`);
      await world.killBrain();

      await world.startBrain({ FARHAND_DATABASE_URL: copy });
      await desktop.startDaemon();
      expect(await stoppedSince.ended()).toMatchObject({ state: "lost", runs: 0 });
      await expect.poll(world.replies).toEqual([expect.stringContaining("Jobs open in it: 1")]);
    },
  );
});
