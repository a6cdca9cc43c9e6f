import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";

/** Adds to a brain's ledger on SQLite. Each entry is `{day, session, model, usd}`, where a model with no price has no `usd`. */
export function addUsage(world, entries) {
  const db = new DatabaseSync(join(world.server.home, "brain", "brain.db"), { timeout: 5000 });
  const insert = db.prepare(`
    insert into spend (day, session_id, role, model, calls, input, cached, output, cost, unpriced) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    on conflict do update set calls = calls + excluded.calls, input = input + excluded.input, cached = cached + excluded.cached,
      output = output + excluded.output, cost = cost + excluded.cost, unpriced = unpriced + excluded.unpriced`);
  for (const { day, session, model, usd, tokens = Math.round(usd * 900_000) } of entries) {
    const role = session.startsWith("task_") ? "worker" : session;
    const parts = [1 / 20_000, 0.98, 0.83, 0.02].map((share) => Math.ceil(tokens * share));
    const amounts = [...parts, Math.round((usd ?? 0) * 1e9), usd === undefined ? tokens : 0];
    insert.run(day, session, role, model, ...amounts);
    // The ledger also keeps each day's total, in a row with no session.
    insert.run(day, "", "", "", ...amounts);
  }
  db.close();
}
