/** API tokens: the owner's token, which the brain is given, and named tokens, of which it stores only hashes. */

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { MACHINE_NAME_PATTERN, MACHINE_NAME_RULE } from "../../../common/limits.ts";
import { isOutage } from "../../store/outage.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store, Tx } from "../../store/store.ts";
import type { TokenScope } from "../../store/tables.ts";
import { outsiderOf } from "../../threads/token-threads.ts";
import { type Access, browserOf, requireOwnOrigin } from "./browsers.ts";

const MAX_TOKENS = 100;
/** How often a token's last use is saved. Saving every use would cost each request a disk write. */
const USE_PRECISION_MS = 60 * 60_000;

export interface Caller {
  scope: TokenScope;
  /** The name of the token that was sent, or that signed the browser in. Unset for the owner's token. */
  token?: string;
  browser?: string;
  /** Set only for the scope `outsider`. It identifies the token's own threads, uploads and idempotency keys. */
  outsider?: string;
}

/** The scopes that may use a route, beside `full`. */
export type OpenTo = readonly Exclude<TokenScope, "full">[];

const MAY_ONLY = { read: "only looks", outsider: "can only send messages, and follow its own threads and tasks" };

/** A token is 256 random bits, so a fast hash is as good as a slow one. */
const digest = (token: string) => createHash("sha256").update(token).digest();

export const newToken = () => `fh_${randomBytes(32).toString("base64url")}`;

/** Refuses any scope but `full`, unless `openTo` lists it. */
export async function authenticate(
  store: Store,
  access: Access,
  request: IncomingMessage,
  openTo: OpenTo = [],
): Promise<Caller> {
  const caller = await identify(store, access, request);
  requireScope(caller, openTo);
  return caller;
}

export function requireScope({ scope }: Caller, openTo: OpenTo): void {
  if (scope === "full" || openTo.includes(scope)) return;
  throw new Rejection(
    "forbidden",
    `This token has the scope ${scope}, which ${MAY_ONLY[scope]}. Ask the owner for another.`,
  );
}

async function identify(store: Store, access: Access, request: IncomingMessage): Promise<Caller> {
  const given = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
  const browser = given ? undefined : await browserOf(store.db, store.now(), access, request);
  // Only a full token can make a sign-in link.
  if (browser) return { scope: "full", browser: browser.hash, token: browser.token ?? undefined };
  requireOwnOrigin(access, request.headers);
  if (!given) throw new Rejection("unauthorized", "The request has no token. Send `Authorization: Bearer TOKEN`.");
  if (timingSafeEqual(digest(given), digest(access.ownerToken))) return { scope: "full" };

  const hash = digest(given).toString("hex");
  const found = await store.db.selectFrom("tokens").selectAll().where("hash", "=", hash).executeTakeFirst();
  if (!found) throw new Rejection("unauthorized", "The token is wrong, or was revoked.");
  if (store.now() - (found.usedAt ?? 0) > USE_PRECISION_MS) {
    await store
      .transact((tx) => tx.db.updateTable("tokens").set({ usedAt: tx.now }).where("hash", "=", hash).execute())
      // Reads must still work while the database can't be written.
      .catch((error) => (isOutage(error) ? undefined : Promise.reject(error)));
  }
  return {
    scope: found.scope,
    token: found.name,
    outsider: found.scope === "outsider" ? outsiderOf(found) : undefined,
  };
}

/**
 * Calls `listener` when the token or sign-in is revoked, so that its connections can be closed. Returns a function that
 * stops listening.
 */
export function onRevoked(
  store: Store,
  { token, browser }: Pick<Caller, "token" | "browser">,
  listener: () => void,
): () => void {
  const stops = [token, browser].flatMap((name) => (name ? store.listen(`revoked:${name}`, listener) : []));
  return () => {
    for (const stop of stops) stop();
  };
}

export function listTokens(db: Db) {
  return db.selectFrom("tokens").select(["name", "scope", "createdAt", "usedAt"]).orderBy("name").execute();
}

export async function createToken(tx: Tx, name: string, scope: TokenScope): Promise<string> {
  if (!MACHINE_NAME_PATTERN.test(name)) throw new Rejection("invalid", `A token's name is ${MACHINE_NAME_RULE}.`);
  const others = await listTokens(tx.db);
  if (others.some((other) => other.name === name)) {
    throw new Rejection("conflict", `There is a token named "${name}" already. Revoke it, or choose another name.`);
  }
  if (others.length >= MAX_TOKENS) throw new Rejection("too_many", `There are ${MAX_TOKENS} tokens. Revoke some.`);
  const token = newToken();
  await tx.db
    .insertInto("tokens")
    .values({ name, scope, hash: digest(token).toString("hex"), createdAt: tx.now })
    .execute();
  return token;
}

export async function revokeToken(tx: Tx, name: string): Promise<void> {
  const { numDeletedRows } = await tx.db.deleteFrom("tokens").where("name", "=", name).executeTakeFirst();
  if (numDeletedRows === 0n) throw new Rejection("not_found", `There is no token named "${name}".`);
  tx.hint(`revoked:${name}`);
}

/** Use for any action that grants access. A named token could otherwise create access that outlasts its revocation. */
export function requireOwner({ token, browser }: Caller, action: string): void {
  if (token === undefined && !browser) return;
  throw new Rejection("forbidden", `Only the owner's token can ${action}. Run this where the brain runs.`);
}
