/**
 * Browser sign-in. A single-use link is exchanged for a cookie, which is accepted only from the dashboard's own pages.
 */
import { createHmac, randomBytes } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { z } from "zod";
import { Rejection } from "../../store/rejection.ts";
import { readSaved, save } from "../../store/saved.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { browserName } from "./browser-name.ts";

export const SIGN_IN_PATH = "/v1/sign-in";
export const SignIn = z.strictObject({ secret: z.string().max(100) });

const LINK_LIFE_MS = 60 * 60_000;
const COOKIE_LIFE_MS = 30 * 24 * 60 * 60_000;
const MAX_KEPT = 100;
/** Browsers keep at most this many cookies for one site. */
const MAX_COOKIES_TRIED = 180;

export interface Access {
  ownerToken: string;
  /** FARHAND_PUBLIC_URL, if it is set. */
  publicUrl: string | undefined;
  /** FARHAND_PREVIEW_URL, if it is set. */
  previewUrl?: string | undefined;
}

/** The hash is keyed by the owner's token, so changing that token signs every browser out. */
const hashOf = ({ ownerToken }: Access, secret: string) =>
  createHmac("sha256", ownerToken).update(secret).digest("hex");

type NewSignIn = Pick<Row<"signIns">, "kind" | "token" | "parent"> & { name?: string; usedAt?: number };

/** Creates a link or a cookie. It expires no later than its parent sign-in, so a stolen cookie can't renew itself. */
async function issue(tx: Tx, access: Access, row: NewSignIn) {
  const secret = randomBytes(24).toString("base64url");
  const others = await tx.db.selectFrom("signIns").selectAll().orderBy("expiresAt", "desc").execute();
  const parentsEnd = row.parent ? (others.find(({ hash }) => hash === row.parent)?.expiresAt ?? 0) : Infinity;
  const expiresAt = Math.min(parentsEnd, tx.now + (row.kind === "link" ? LINK_LIFE_MS : COOKIE_LIFE_MS));
  await tx.db
    .insertInto("signIns")
    .values({ ...row, hash: hashOf(access, secret), expiresAt })
    .execute();
  for (const { hash } of others.filter(({ kind }) => kind === row.kind).slice(MAX_KEPT - 1)) await signOut(tx, hash);
  return { secret, expiresAt };
}

/**
 * Creates a sign-in link. The sign-in that it gives ends when the named `token` is revoked or `browser` is signed out.
 */
export const createLink = (tx: Tx, access: Access, { token, browser }: { token?: string; browser?: string }) =>
  issue(tx, access, { kind: "link", token: token ?? null, parent: browser ?? null });

/** Returns the value of Set-Cookie. */
export async function signIn(tx: Tx, access: Access, secret: string, headers: IncomingHttpHeaders): Promise<string> {
  const spending = tx.db.deleteFrom("signIns").where("hash", "=", hashOf(access, secret)).where("kind", "=", "link");
  const link = await spending.where("expiresAt", ">", tx.now).returning(["token", "parent"]).executeTakeFirst();
  if (!link) throw new Rejection("unauthorized", "That link has been used, or is over an hour old.");
  const name = browserName(headers["user-agent"]);
  const issued = await issue(tx, access, { ...link, kind: "cookie", name, usedAt: tx.now });
  return cookie(headers, issued.secret, issued.expiresAt - tx.now);
}

/**
 * Signs out the browser with `hash` and all those that it signed in. Without `hash`, signs out every browser. Their
 * notifications stop too.
 */
export async function signOut(tx: Tx, hash?: string): Promise<void> {
  const all = await tx.db.selectFrom("signIns").select(["hash", "parent"]).execute();
  const gone = new Set(hash === undefined ? all.map((row) => row.hash) : [hash]);
  for (const one of gone) {
    for (const row of all) if (row.parent === one) gone.add(row.hash);
    await tx.db.deleteFrom("signIns").where("hash", "=", one).execute();
    tx.hint(`revoked:${one}`);
  }
}

/** Cookies stop working anyway when the owner's token changes. Signing out also stops those browsers' notifications. */
export async function signOutIfTokenChanged(tx: Tx, access: Access): Promise<void> {
  const [before, mark] = [await readSaved(tx.db, "brain", "browsers"), hashOf(access, "browsers").slice(0, 8)];
  if (before && before !== mark) await signOut(tx);
  await save(tx, "brain", "browsers", mark);
}

export async function noteUse(tx: Tx, hash: string): Promise<void> {
  await tx.db.updateTable("signIns").set({ usedAt: tx.now }).where("hash", "=", hash).execute();
}

/** The most recently used first. */
export function listBrowsers(db: Db, now: number) {
  return db
    .selectFrom("signIns")
    .leftJoin("pushSubscriptions", "browser", "hash")
    .select(["hash", "name", "token", "parent", "usedAt", "expiresAt", "browser as subscriber", "failure"])
    .where("kind", "=", "cookie")
    .where("expiresAt", ">", now)
    .orderBy((row) => row.fn.coalesce("usedAt", row.lit(0)), "desc")
    .execute();
}

/** The name includes the port, because cookies are shared across ports and one computer may run several brains. */
const cookieName = ({ host = "" }: IncomingHttpHeaders) => `farhand${/:(\d+)$/.exec(host)?.[1] ?? ""}`;

function cookie(headers: IncomingHttpHeaders, value: string, lifeMs: number): string {
  const secure = headers.origin?.startsWith("https:") ? "; Secure" : "";
  return `${cookieName(headers)}=${value}; Path=/v1; Max-Age=${Math.floor(lifeMs / 1000)}; HttpOnly; SameSite=Strict${secure}`;
}

/** The sign-in that the request's cookie belongs to. Undefined if the request has no Farhand cookie. */
export async function browserOf(db: Db, now: number, access: Access, request: IncomingMessage) {
  const { headers } = request;
  // A page at a sibling host, such as a preview, can add cookies of the same name.
  const given = [...(headers.cookie ?? "").matchAll(new RegExp(`(?:^|; *)${cookieName(headers)}=([\\w-]+)`, "g"))];
  const hashes = given.slice(-MAX_COOKIES_TRIED).map(([, secret = ""]) => hashOf(access, secret));
  if (hashes.length === 0) return undefined;
  requireOwnPage(access, request);
  const found = db.selectFrom("signIns").select(["hash", "token"]).where("hash", "in", hashes);
  const browser = await found.where("kind", "=", "cookie").where("expiresAt", ">", now).executeTakeFirst();
  if (!browser) throw new Rejection("unauthorized", "This browser's sign-in has ended.");
  return browser;
}

export async function isSignIn(db: Db, access: Access, secret: string): Promise<boolean> {
  const found = db.selectFrom("signIns").select("hash").where("hash", "=", hashOf(access, secret));
  return (await found.executeTakeFirst()) !== undefined;
}

/** Guards against DNS rebinding: an attacker's page may have pointed any other host name at this computer. */
export function requireOwnHost({ publicUrl }: Access, { host = "" }: IncomingHttpHeaders): void {
  const name = host.toLowerCase().replace(/:\d+$/, "");
  const own = ["localhost", hostname().toLowerCase(), publicUrl && new URL(publicUrl).hostname];
  if (own.includes(name) || isIP(name.replace(/^\[|\]$/g, ""))) return;
  throw new Rejection("forbidden", "The dashboard isn't served under that name. Set FARHAND_PUBLIC_URL to it.");
}

export function requireOwnOrigin({ publicUrl }: Access, { origin, host }: IncomingHttpHeaders): void {
  const own = [`http://${host}`, `https://${host}`, publicUrl && new URL(publicUrl).origin];
  if (origin !== undefined && !own.includes(origin))
    throw new Rejection("forbidden", "The request comes from another site's page.");
}

/**
 * Rejects requests that don't come from the dashboard. Browsers send Origin with everything but plain reads. A page on
 * another port of this host counts as the same site, but must be rejected too.
 */
export function requireOwnPage(access: Access, { headers, method }: IncomingMessage): void {
  requireOwnHost(access, headers);
  requireOwnOrigin(access, headers);
  const isPlainRead = method === "GET" && !headers.upgrade && !/site$/.test(headers["sec-fetch-site"] ?? "");
  if (!headers.origin && !isPlainRead)
    throw new Rejection("unauthorized", "The request has no token, and doesn't come from the dashboard.");
}
