import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sql } from "kysely";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { joinReplicas } from "../../../brain/replicas/membership.ts";
import { serverAt } from "../../../brain/store/postgres-url.ts";
import { openStore } from "../../../brain/store/store.ts";
import { log } from "../../../common/log.ts";
import { startPgBouncer } from "../../support/pgbouncer.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";
import { makeCertificate } from "../../support/test-host.ts";
import { startWorld } from "../../support/test-world.ts";

const PASSWORD = "p@ss/w:rd#?&= 100%é";

test.each([
  [`me:${PASSWORD}@db:6432/shop?sslmode=require`, { user: "me", password: PASSWORD, port: 6432 }],
  [`me:${encodeURIComponent(PASSWORD)}@db/shop?options=-c a%3Db`, { password: PASSWORD, options: "-c a=b" }],
  ["me:12/a+b@db/shop", { password: "12/a+b" }],
  ["me@server:pass@db/shop", { user: "me@server", password: "pass" }],
  ["db:5432/shop?user=me@server&password=a@b", { user: "me@server", password: "a@b" }],
  ["me:pass@db/shop?application_name=a@b", { password: "pass" }],
  ["me@[::1]:5433/shop", { user: "me", host: "::1" }],
  ["me@/shop?host=/run/postgresql", { user: "me", host: "/run/postgresql" }],
  ["db/shop?sslmode=no-verify", { ssl: { rejectUnauthorized: false } }],
])("postgres://%s is read as it was meant", (rest, parts) => {
  const { connectionParameters: read } = new pg.Client(serverAt(`postgres://${rest}`, {}));
  expect({ ...read, password: read.password }).toMatchObject({ host: "db", database: "shop", ...parts });
});

test.each(["disable", "prefer"])("PGSSLMODE=%s doesn't weaken a URL with ssl=true", (PGSSLMODE) => {
  expect(new pg.Client(serverAt("postgres://db/shop?ssl=true", { PGSSLMODE })).connectionParameters.ssl).toEqual({});
});

describe.skipIf(!has("postgres") || !has("pgbouncer"))("a host's PostgreSQL", () => {
  const folder = mkdtempSync(join(tmpdir(), "farhand-ca-"));
  const [ca, otherCa] = [join(folder, "ca.pem"), join(folder, "other.pem")];
  let postgres, admin;
  const urlOf = (query, { user = "app", host = "127.0.0.1" } = {}) =>
    `postgresql://${user}:${PASSWORD}@${host}:${new URL(admin).port}/shop?${query}`;

  async function run(url, ...statements) {
    const client = new pg.Client(serverAt(url));
    await client.connect();
    const results = [];
    for (const statement of statements) results.push((await client.query(statement)).rows);
    await client.end();
    return results.at(-1);
  }
  const open = async (url) => (await openStore({ engine: "postgres", url })).close();

  beforeAll(async () => {
    const { cert, key } = await makeCertificate(["localhost"]);
    writeFileSync(ca, cert);
    writeFileSync(otherCa, (await makeCertificate(["localhost"])).cert);
    const rules = ["host all postgres all trust", "hostssl all plain all password", "hostssl all trusted all trust"];
    postgres = await startPostgres({
      files: {
        ...{ "server.crt": cert, "server.key": key, "postgresql.auto.conf": "ssl = on\n" },
        "pg_hba.conf": [...rules, "hostssl all all all scram-sha-256\n"].join("\n"),
      },
    });
    admin = await postgres.createDatabase();
    const users = ["app", "plain", "trusted", "guest"].map((name) => `create user ${name} password '${PASSWORD}'`);
    await run(admin, ...users, "create database shop owner app");
  });
  afterAll(async () => {
    await postgres?.stop();
    rmSync(folder, { recursive: true });
  });

  test.each([
    ["sslmode=require"],
    ["sslmode=prefer"],
    ["sslmode=require&channel_binding=require"],
    [`sslmode=require&sslrootcert=${ca}`],
    [`sslmode=verify-ca&sslrootcert=${ca}`],
    [`sslmode=verify-full&sslrootcert=${ca}`, { host: "localhost" }],
    [`sslmode=require&sslrootcert=${ca}`, { host: "localhost", warnings: 1 }],
  ])("opens with a private CA and %s, and warns only if verify-full would work instead", async (query, where) => {
    const warn = vi.spyOn(log, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    await open(urlOf(query, where));
    expect(warn.mock.calls.filter(([text]) => text.includes("verify-full"))).toHaveLength(where?.warnings ?? 0);
  });

  test.each([
    ["", /Add sslmode=require/],
    ["sslmode=verify-full", /sslrootcert=PATH/],
    ["sslmode=verify-ca", /sslrootcert=PATH/],
    ["sslmode=requier", /sslrootcert=PATH/],
    ["sslmode=require&sslrootcert=system", /sslrootcert=PATH/],
    [`sslmode=require&sslrootcert=${otherCa}`, /sslrootcert=PATH/],
    [`sslmode=prefer&sslrootcert=${otherCa}`, /sslrootcert=PATH/],
    [`sslmode=verify-full&sslrootcert=${ca}`, /Use the name/],
    ["sslmode=require&channel_binding=require", /doesn't sign in with channel binding/, { user: "plain" }],
    ["sslmode=require&channel_binding=require", /doesn't sign in with channel binding/, { user: "trusted" }],
  ])("is refused, with what to do, for %j", async (query, remedy, who) => {
    await expect(open(urlOf(query, who))).rejects.toThrow(remedy);
  });

  test("names the grant that a user lacks", async () => {
    const url = urlOf("sslmode=require", { user: "guest" }).replace("/shop", "/postgres");
    await expect(open(url)).rejects.toThrow("GRANT CREATE ON DATABASE postgres TO guest;");
  });

  test("serves a whole brain, for a plain user and in the schema that `options` names", async () => {
    const url = urlOf("sslmode=require&channel_binding=require&application_name=mine&options=-c%20search_path%3Dagent");
    await run(url, "create schema agent");
    const world = await startWorld({ script: () => ({ text: "Here." }), env: { FARHAND_DATABASE_URL: url } });
    await world.outcome(await world.say("Hello."));
    expect(await world.replies()).toEqual(["Here."]);
    expect(await run(url, "select count(*)::int from agent.replicas")).toEqual([{ count: 1 }]);
    expect(world.brain.stderr).not.toMatch(/warn|error/i);
  });

  test.each(["transaction", "transaction\nserver_round_robin = 1\nmin_pool_size = 4", "statement"])(
    "is refused untouched behind PgBouncer with pool_mode = %j",
    async (mode) => {
      const direct = await postgres.createDatabase();
      await expect(open(await startPgBouncer(direct, `pool_mode = ${mode}`))).rejects.toThrow("pool_mode = session");
      expect(await run(direct, "select from pg_tables where schemaname = 'public'")).toEqual([]);
    },
  );

  test("behind PgBouncer in session mode, a connection has its limits, and a replica that has left is evicted", async () => {
    const direct = await postgres.createDatabase();
    const url = await startPgBouncer(direct, "application_name_add_host = 1");
    await open(url);
    const store = await openStore({ engine: "postgres", url, isGuest: true });
    onTestFinished(() => store.close());
    const limits = sql`select current_setting('lock_timeout') a, current_setting('idle_in_transaction_session_timeout') b`;
    expect((await limits.execute(store.db)).rows).toEqual([{ a: "8s", b: "5s" }]);

    // Its beats never grow old, so only the loss of its connection can tell.
    const row =
      "insert into replicas (id, process, has_model, pid, seen_at) values ('a', 'gone', 1, pg_backend_pid(), 'infinity')";
    await run(url, "set application_name = 'farhand gone'", row);
    const membership = await joinReplicas(store, { url, hasModel: true }, () => async () => {});
    onTestFinished(() => membership.stop());
    await expect.poll(() => membership.members()).toHaveLength(1);
    expect(membership.members()).not.toContain("gone");
  });
});
