/** Sends the notifications that are due. Any number of processes may do so at once. */
import { hash } from "node:crypto";
import type { PushMessage } from "../../common/api/phone-views.ts";
import { log } from "../../common/log.ts";
import { MINUTE_MS } from "../../common/time.ts";
import type { Db, Store, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { isOwnerLooking } from "./attention.ts";
import { HOME_VIEW } from "./notices.ts";
import { cut, queueNews, subscribers } from "./queue.ts";
import { type Outcome, PUSH_LIFE_MS, type PushServices } from "./services.ts";

/** The first retry delay. It exceeds the request timeout, so that no other process repeats a request in flight. */
const FIRST_WAIT_MS = 15_000;
const LONGEST_WAIT_MS = 15 * MINUTE_MS;
/** When more than this many are due together, one notification lists them. */
const MAX_SEPARATE = 3;

type Push = Row<"pushes">;
type Subscription = Row<"pushSubscriptions">;

/** Costs only one query if there are no subscribers. */
export async function sendPushes(store: Store, services: PushServices): Promise<void> {
  const { db, now } = store;
  if (!(await subscribers(db, now()).select("browser").limit(1).executeTakeFirst())) return;
  await queueNews(store);
  const due = await duePushes(db, now()).select("pushes.browser").distinct().execute();
  if (due.length === 0 || (await isOwnerLooking(db, now()))) return;
  await Promise.all(due.map(({ browser }) => sendTo(store, services, browser)));
}

const duePushes = (db: Db, now: number) =>
  subscribers(db, now)
    .innerJoin("pushes", "pushes.browser", "pushSubscriptions.browser")
    .where("restsUntil", "<=", now)
    .where("dueAt", "<=", now)
    .where("createdAt", ">", now - PUSH_LIFE_MS);

async function sendTo(store: Store, services: PushServices, browser: string): Promise<void> {
  for (let sent = 0; sent < MAX_SEPARATE; sent++) {
    const taken = await store.transact((tx) => takeNext(tx, browser));
    if (!taken) return;
    const outcome = await services.send(taken.subscription, messageOf(taken.pushes));
    await store.transact(async (tx) => {
      if (outcome.kind !== "later") for (const push of taken.pushes) await change(tx, push, { dueAt: null });
      await noteOutcome(tx, taken.subscription, outcome);
    });
    if (outcome.kind !== "sent") return;
  }
}

/** Schedules the next attempt before this one is made, so a crash loses nothing. */
async function takeNext(tx: Tx, browser: string) {
  const own = duePushes(tx.db, tx.now).where("pushes.browser", "=", browser);
  const due = await own.selectAll("pushes").orderBy("createdAt").orderBy("item").execute();
  const subscription = await own.selectAll("pushSubscriptions").limit(1).executeTakeFirst();
  if (!subscription) return undefined;
  const pushes = due.length > MAX_SEPARATE ? due : due.slice(0, 1);
  // Notifications that are sent together are retried together, so that they keep the same tag.
  const attempts = Math.max(...pushes.map((push) => push.attempts));
  const dueAt = tx.now + Math.min(FIRST_WAIT_MS * 2 ** attempts, LONGEST_WAIT_MS);
  for (const push of pushes) await change(tx, push, { attempts: attempts + 1, dueAt });
  return { subscription, pushes };
}

/** Updates a notification's row, unless a newer notification has replaced it. */
const change = (tx: Tx, { browser, item, createdAt }: Push, values: Partial<Push>) =>
  tx.db
    .updateTable("pushes")
    .set(values)
    .where((row) => row.and({ browser, item, createdAt }))
    .execute();

/** A Topic header has at most 32 characters, and Apple decodes it as base64. */
export const tagOf = (text: string) => hash("sha256", text, "base64url").slice(0, 32);

function messageOf(pushes: Push[]): PushMessage {
  const tag = tagOf(JSON.stringify(pushes.map(({ browser, item, createdAt }) => [browser, item, createdAt])));
  const [only] = pushes;
  if (only && pushes.length === 1) return { tag, title: only.title, body: only.body, view: only.view };
  const body = cut(pushes.map(({ title }) => title).join("\n"), "body");
  return { tag, title: `${pushes.length} updates`, body, view: HOME_VIEW };
}

export async function noteOutcome(tx: Tx, { endpoint, failure: before }: Subscription, outcome: Outcome) {
  const failure = outcome.kind === "sent" ? null : outcome.failure;
  if (failure && failure !== before) log.warn("Can't send a notification", { cause: failure });
  if (outcome.kind === "gone") await tx.db.deleteFrom("pushSubscriptions").where("endpoint", "=", endpoint).execute();
  const restsUntil = outcome.kind === "later" ? tx.now + Math.max(outcome.restMs, FIRST_WAIT_MS) : 0;
  await tx.db.updateTable("pushSubscriptions").set({ failure, restsUntil }).where("endpoint", "=", endpoint).execute();
}
