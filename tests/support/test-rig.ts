import { afterAll, beforeAll, describe, onTestFinished } from "vitest";
import { makeRig } from "./agent-rig.ts";
import { startPostgres } from "./postgres.ts";
import { has } from "./real-parts.ts";

/** A rig for one test. `model` may be a list of replies, failures and functions, to be given in order. */
export async function startRig(model, options = {}) {
  const inOrder = async (...asked) => {
    const next = model.shift() ?? new Error("The script has run out.");
    if (next instanceof Error) throw next;
    return typeof next === "function" ? next(...asked) : next;
  };
  const rig = await makeRig(Array.isArray(model) ? inOrder : model, options);
  onTestFinished(rig.close);
  return rig;
}

/** Defines the tests once for each database, with its own way to start a rig. */
export function onBothDatabases(define) {
  describe.each(has("postgres") ? ["sqlite", "postgres"] : ["sqlite"])("on %s", (engine) => {
    let postgres;
    beforeAll(async () => {
      if (engine === "postgres") postgres = await startPostgres();
    });
    afterAll(() => postgres?.stop());
    define(async (model, options = {}) =>
      startRig(model, { ...options, postgresUrl: await postgres?.createDatabase() }));
  });
}
