import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { makeRig, says } from "../../support/agent-rig.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";

test.each(has("postgres") ? ["SQLite", "PostgreSQL"] : ["SQLite"])(
  "on %s, a read-only database is a trouble until it can be written, and one item fails alone",
  async (engine) => {
    const postgres = engine === "PostgreSQL" ? await startPostgres() : undefined;
    onTestFinished(() => postgres?.stop());
    const rig = await makeRig(() => says(), { postgresUrl: await postgres?.createDatabase() });
    onTestFinished(rig.close);
    const { db, trouble, transact } = rig.store;
    const setReadOnly = (value) =>
      postgres
        ? transact((tx) => sql.raw(`set default_transaction_read_only = ${value}`).execute(tx.db))
        : sql.raw(`pragma query_only = ${value}`).execute(db);

    await setReadOnly("on");
    expect(await trouble()).toBe("The database is read-only.");
    await setReadOnly("off");
    await expect.poll(trouble).toBeUndefined();

    const add = (tx, id) => tx.db.insertInto("machines").values({ id, name: id, pairedAt: 0, presenceAt: 0 }).execute();
    await transact(async (tx) => {
      await tx.attempt("add two", () => add(tx, "undone").then(() => add(tx, "m")));
      await tx.attempt("add one", () => add(tx, "kept"));
    });
    expect(await db.selectFrom("machines").select("id").orderBy("id").execute()).toEqual([{ id: "kept" }, { id: "m" }]);
  },
);
