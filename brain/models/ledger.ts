/** Every attempt at a model call, and running totals of them, so that a cap is checked without adding the calls up. */
import { dayIn } from "../../common/zoned-time.ts";
import type { Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { ownersZone } from "../store/time-zone.ts";
import { costOf, type Price, type Tokens } from "./prices.ts";

export type Call = Row<"calls">;

const AMOUNTS = ["calls", "input", "cached", "output", "cost", "unpriced"] as const;
type Amounts = Record<(typeof AMOUNTS)[number], number>;

/** Most providers charge about a tenth for input that is read from their cache. */
const CACHED_TOKENS_PER_TOKEN = 10;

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
      cost: price ? costOf(price, tokens, tx.now) : null,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  await addToSpend(tx, dayIn(call.at, await ownersZone(tx.db)), call, amountsOf(call));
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
    cost: price ? costOf(price, end.tokens, begun.at) : null,
  } as const;
  await tx.db.updateTable("calls").set(change).where("id", "=", begun.id).execute();
  const added = sumOf([amountsOf({ ...begun, ...change })], [amountsOf(begun)]);
  await addToSpend(tx, dayIn(begun.at, await ownersZone(tx.db)), begun, added);
}

/** What a call adds to the totals. `unpriced` is what counts against a cap in tokens. */
export function amountsOf({ input, cached, output, cost }: Call): Amounts {
  const hits = Math.min(cached, input);
  const weighted = input - hits + Math.ceil(hits / CACHED_TOKENS_PER_TOKEN) + output;
  return { calls: 1, input, cached, output, cost: cost ?? 0, unpriced: cost === null ? weighted : 0 };
}

export function sumOf(added: Amounts[], taken: Amounts[] = []): Amounts {
  const sum = { calls: 0, input: 0, cached: 0, output: 0, cost: 0, unpriced: 0 };
  for (const name of AMOUNTS) {
    for (const amounts of added) sum[name] += amounts[name];
    for (const amounts of taken) sum[name] -= amounts[name];
  }
  return sum;
}

/** `day` is the owner's. */
export async function addToSpend(tx: Tx, day: string, call: Call, added: Amounts): Promise<void> {
  await tx.db
    .insertInto("spend")
    .values({ day, sessionId: call.sessionId, role: call.role, model: call.model, ...added })
    .onConflict((conflict) =>
      conflict
        .columns(["day", "sessionId", "role", "model"])
        .doUpdateSet((row) =>
          Object.fromEntries(AMOUNTS.map((name) => [name, row(`spend.${name}`, "+", added[name])])),
        ),
    )
    .execute();
}
