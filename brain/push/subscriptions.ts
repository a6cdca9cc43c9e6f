import { DAY_MS } from "../../common/time.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { type BrowserKeys, encrypt } from "./encryption.ts";
import { queue, skipFeed, subscribers } from "./queue.ts";

const WARNING_MS = 2 * DAY_MS;
const SIGN_IN_ENDS = {
  version: "",
  title: "Sign in again soon",
  body: "This browser's sign-in ends in two days, and its notifications with it. Run `farhand dashboard` for a new link.",
  view: "#/settings",
};

/** Saves a browser's subscription. A page calls this on every load, and notifications already queued are kept. */
export async function subscribe(tx: Tx, browser: string, endpoint: string, keys: BrowserKeys): Promise<void> {
  try {
    encrypt("", keys);
  } catch {
    throw new Rejection("invalid", "keys.p256dh must be a public key on the curve P-256.");
  }
  const signIn = await tx.db.selectFrom("signIns").select("expiresAt").where("hash", "=", browser).executeTakeFirst();
  if (!signIn) throw new Rejection("unauthorized", "This browser's sign-in has ended.");
  if (!(await subscribers(tx.db, tx.now).select("browser").limit(1).executeTakeFirst())) await skipFeed(tx);
  // The same browser may have subscribed under an earlier sign-in.
  await tx.db
    .deleteFrom("pushSubscriptions")
    .where("endpoint", "=", endpoint)
    .where("browser", "!=", browser)
    .execute();
  await tx.db
    .insertInto("pushSubscriptions")
    .values({ browser, endpoint, ...keys })
    .onConflict((conflict) => conflict.column("browser").doUpdateSet({ endpoint, ...keys }))
    .execute();
  const warnAt = signIn.expiresAt - WARNING_MS;
  if (warnAt > tx.now) await queue(tx, browser, "sign-in", SIGN_IN_ENDS, warnAt);
}

export async function unsubscribe(tx: Tx, browser: string): Promise<void> {
  await tx.db.deleteFrom("pushSubscriptions").where("browser", "=", browser).execute();
}
