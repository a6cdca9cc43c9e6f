import { existsSync } from "node:fs";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";

async function query(url, sql) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

test.skipIf(!has("postgres"))("a test's PostgreSQL gives separate databases and leaves nothing behind", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  const urls = await Promise.all([postgres.createDatabase(), postgres.createDatabase()]);
  for (const url of urls) await query(url, "create table once (a text)");
  const [{ data_directory }] = await query(urls[0], "show data_directory");
  await postgres.stop();
  expect(existsSync(data_directory)).toBe(false);
  await expect(query(urls[0], "select 1")).rejects.toThrow("ECONNREFUSED");
});
