/** Who may use the API: the owner's token, which the brain is given, and named ones, of which it keeps only hashes. */
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { MACHINE_NAME_PATTERN, MACHINE_NAME_RULE } from "../../../common/limits.ts";
import { isOutage } from "../../store/outage.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store, Tx } from "../../store/store.ts";
import { type Access, browserOf, requireOwnOrigin } from "./browsers.ts";

const MAX_TOKENS = 100;
/** Noting every use would cost each request a write to disk. */
const USE_PRECISION_MS = 60 * 60_000;

/** `token` is the name of the one that was shown, or that signed the browser in, unless that was the owner's. */
export type Caller = { token?: string; browser?: string };

/** A token is 256 random bits, so a fast hash is as good as a slow one. */
const digest = (token: string) => createHash("sha256").update(token).digest();

export const newToken = () => `fh_${randomBytes(32).toString("base64url")}`;

export async function authenticate(store: Store, access: Access, request: IncomingMessage): Promise<Caller> {
  const given = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
  const browser = given ? undefined : await browserOf(store.db, store.now(), access, request);
  if (browser) return { browser: browser.hash, token: browser.token ?? undefined };
  requireOwnOrigin(access, request.headers);
  if (!given) throw new Rejection("unauthorized", "The request has no token. Send `Authorization: Bearer TOKEN`.");
  if (timingSafeEqual(digest(given), digest(access.ownerToken))) return {};

  const hash = digest(given).toString("hex");
  const found = await store.db.selectFrom("tokens").selectAll().where("hash", "=", hash).executeTakeFirst();
  if (!found) throw new Rejection("unauthorized", "The token is wrong, or was revoked.");
  if (store.now() - (found.usedAt ?? 0) > USE_PRECISION_MS) {
    await store
      .transact((tx) => tx.db.updateTable("tokens").set({ usedAt: tx.now }).where("hash", "=", hash).execute())
      // A brain that can't write can still be read.
      .catch((error) => (isOutage(error) ? undefined : Promise.reject(error)));
  }
  return { token: found.name };
}

/** For cutting what a token has open. Returns the function that stops listening. */
export function onRevoked(store: Store, { token, browser }: Caller, listener: () => void): () => void {
  const stops = [token, browser].flatMap((name) => (name ? store.listen(`revoked:${name}`, listener) : []));
  return () => {
    for (const stop of stops) stop();
  };
}

export function listTokens(db: Db) {
  return db.selectFrom("tokens").select(["name", "createdAt", "usedAt"]).orderBy("name").execute();
}

export async function createToken(tx: Tx, name: string): Promise<string> {
  if (!MACHINE_NAME_PATTERN.test(name)) throw new Rejection("invalid", `A token's name is ${MACHINE_NAME_RULE}.`);
  const others = await listTokens(tx.db);
  if (others.some((other) => other.name === name)) {
    throw new Rejection("conflict", `There is a token named "${name}" already. Revoke it, or choose another name.`);
  }
  if (others.length >= MAX_TOKENS) throw new Rejection("too_many", `There are ${MAX_TOKENS} tokens. Revoke some.`);
  const token = newToken();
  await tx.db
    .insertInto("tokens")
    .values({ name, hash: digest(token).toString("hex"), createdAt: tx.now })
    .execute();
  return token;
}

export async function revokeToken(tx: Tx, name: string): Promise<void> {
  const { numDeletedRows } = await tx.db.deleteFrom("tokens").where("name", "=", name).executeTakeFirst();
  if (numDeletedRows === 0n) throw new Rejection("not_found", `There is no token named "${name}".`);
  tx.hint(`revoked:${name}`);
}

/** For whatever gives access. A named token that could do that would outlive its own revocation. */
export function requireOwner({ token, browser }: Caller, action: string): void {
  if (token === undefined && !browser) return;
  throw new Rejection("forbidden", `Only the owner's token can ${action}. Run this where the brain runs.`);
}
