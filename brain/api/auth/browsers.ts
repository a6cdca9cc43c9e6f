/** How a browser gets in: a single-use link is traded for a cookie, which counts only from the dashboard's own pages. */
import { createHmac, randomBytes } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { z } from "zod";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Tx } from "../../store/store.ts";

export const SIGN_IN_PATH = "/v1/sign-in";
export const SignIn = z.strictObject({ secret: z.string().max(100) });

const LINK_LIFE_MS = 60 * 60_000;
const COOKIE_LIFE_MS = 30 * 24 * 60 * 60_000;
const MAX_KEPT = 100;
/** A browser keeps no more for one site. */
const MAX_COOKIES_TRIED = 180;

export interface Access {
  ownerToken: string;
  /** FARHAND_PUBLIC_URL, if it is set. */
  publicUrl: string | undefined;
  /** FARHAND_PREVIEW_URL, if it is set. */
  previewUrl?: string | undefined;
}

/** Keyed by the owner's token, so that changing that signs every browser out. */
const hashOf = ({ ownerToken }: Access, secret: string) =>
  createHmac("sha256", ownerToken).update(secret).digest("hex");

async function issue(tx: Tx, access: Access, kind: "link" | "cookie", token: string | null) {
  const secret = randomBytes(24).toString("base64url");
  const expiresAt = tx.now + (kind === "link" ? LINK_LIFE_MS : COOKIE_LIFE_MS);
  const newest = tx.db
    .selectFrom("signIns")
    .select("hash")
    .where("kind", "=", kind)
    .orderBy("expiresAt", "desc")
    .limit(MAX_KEPT - 1);
  await tx.db.deleteFrom("signIns").where("kind", "=", kind).where("hash", "not in", newest).execute();
  await tx.db
    .insertInto("signIns")
    .values({ hash: hashOf(access, secret), kind, token, expiresAt })
    .execute();
  return { secret, expiresAt };
}

/** `token` is the named one that asks, whose revocation then ends the browser's time too. */
export const createLink = (tx: Tx, access: Access, token: string | undefined) =>
  issue(tx, access, "link", token ?? null);

/** Returns the value of Set-Cookie. */
export async function signIn(tx: Tx, access: Access, secret: string, headers: IncomingHttpHeaders): Promise<string> {
  const spending = tx.db.deleteFrom("signIns").where("hash", "=", hashOf(access, secret)).where("kind", "=", "link");
  const link = await spending.where("expiresAt", ">", tx.now).returning("token").executeTakeFirst();
  if (!link) throw new Rejection("unauthorized", "That link has been used, or is over an hour old.");
  return cookie(headers, (await issue(tx, access, "cookie", link.token)).secret, COOKIE_LIFE_MS);
}

/** Of every browser, or else of the one with that hash. */
export async function signOut(tx: Tx, hash?: string): Promise<void> {
  const gone = await tx.db
    .deleteFrom("signIns")
    .$if(hash !== undefined, (all) => all.where("hash", "=", hash ?? ""))
    .returning("hash")
    .execute();
  for (const row of gone) tx.hint(`revoked:${row.hash}`);
}

/** Cookies know no ports, and one computer may have several brains. */
const cookieName = ({ host = "" }: IncomingHttpHeaders) => `farhand${/:(\d+)$/.exec(host)?.[1] ?? ""}`;

function cookie(headers: IncomingHttpHeaders, value: string, lifeMs: number): string {
  const secure = headers.origin?.startsWith("https:") ? "; Secure" : "";
  return `${cookieName(headers)}=${value}; Path=/v1; Max-Age=${lifeMs / 1000}; HttpOnly; SameSite=Strict${secure}`;
}

/** Nothing if the request has no cookie of ours. */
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

/** Any other name may be one that a stranger's page has pointed at this computer. */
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

/** A browser names the origin of all but plain reads. Another port of this host is the same site, but not our page. */
export function requireOwnPage(access: Access, { headers, method }: IncomingMessage): void {
  requireOwnHost(access, headers);
  requireOwnOrigin(access, headers);
  const isPlainRead = method === "GET" && !headers.upgrade && !/site$/.test(headers["sec-fetch-site"] ?? "");
  if (!headers.origin && !isPlainRead)
    throw new Rejection("unauthorized", "The request has no token, and doesn't come from the dashboard.");
}
