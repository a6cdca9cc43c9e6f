/** Every attempt at a model call, and running totals of them, so that a cap is checked without adding the calls up. */
import type { Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { costOf, type Price, type Tokens } from "./prices.ts";

export type Call = Row<"calls">;

export const dayOf = (ms: number) => new Date(ms).toISOString().slice(0, 10);

/** Entered before the call is made, at a guess of its input, so that one which a crash cuts short is counted too. */
export async function beginCall(
  tx: Tx,
  about: Pick<Call, "sessionId" | "role" | "purpose" | "model">,
  input: number,
  price: Price | undefined,
): Promise<Call> {
  const tokens = { input, cached: 0, output: 0 };
  const call = await tx.db
    .insertInto("calls")
    .values({
      ...about,
      ...tokens,
      at: tx.now,
      outcome: "unfinished",
      estimated: 1,
      cost: price ? costOf(price, tokens) : null,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  await addToSpend(tx, call, undefined);
  return call;
}

/** `outcome` is the provider's finish reason, or the kind of failure. */
export async function endCall(
  tx: Tx,
  begun: Call,
  end: { outcome: string; tokens: Tokens; estimated: boolean },
  price: Price | undefined,
): Promise<void> {
  const { input, cached, output } = end.tokens;
  const change = {
    input,
    cached,
    output,
    outcome: end.outcome,
    estimated: end.estimated ? 1 : 0,
    cost: price ? costOf(price, end.tokens) : null,
  } as const;
  await tx.db.updateTable("calls").set(change).where("id", "=", begun.id).execute();
  await addToSpend(tx, { ...begun, ...change }, begun);
}

async function addToSpend(tx: Tx, call: Call, counted: Call | undefined): Promise<void> {
  const more = (amount: (call: Call) => number) => amount(call) - (counted ? amount(counted) : 0);
  const added = {
    calls: more(() => 1),
    input: more(({ input }) => input),
    cached: more(({ cached }) => cached),
    output: more(({ output }) => output),
    cost: more(({ cost }) => cost ?? 0),
    unpriced: more(({ cost, input, output }) => (cost === null ? input + output : 0)),
  };
  const columns = Object.keys(added) as (keyof typeof added)[];
  await tx.db
    .insertInto("spend")
    .values({ day: dayOf(call.at), sessionId: call.sessionId, role: call.role, model: call.model, ...added })
    .onConflict((conflict) =>
      conflict
        .columns(["day", "sessionId", "role", "model"])
        .doUpdateSet((row) =>
          Object.fromEntries(columns.map((name) => [name, row(`spend.${name}`, "+", added[name])])),
        ),
    )
    .execute();
}
