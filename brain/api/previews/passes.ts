/**
 * Signing in to one preview. The dashboard gives the browser a ticket, which the preview's host exchanges for a cookie.
 * Neither works at another host, and both stop working when the browser is signed out of the dashboard.
 */
import { createHmac, randomBytes } from "node:crypto";
import { HOUR_MS, MINUTE_MS } from "../../../common/time.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Preview, PreviewSettings } from "./hosts.ts";

export const ENTRY_PATH = "/.farhand/enter";

const LIFE_MS = { ticket: MINUTE_MS, cookie: 12 * HOUR_MS };
const MAX_KEPT = 1000;
const MAX_COOKIES_TRIED = 20;

type Kind = keyof typeof LIFE_MS;

const hashOf = ({ ownerToken }: PreviewSettings, kind: Kind, { origin }: Preview, secret: string) =>
  createHmac("sha256", `preview ${kind} ${ownerToken}`).update(`${origin} ${secret}`).digest("hex");

const isSecure = ({ origin }: Preview) => origin.startsWith("https:");

/** The `__Host-` prefix stops a page at a sibling host from setting the cookie. */
const cookieName = (preview: Preview) => `${isSecure(preview) ? "__Host-" : ""}farhand-preview`;

/** `browser` is the hash of its sign-in to the dashboard. */
async function issue(tx: Tx, settings: PreviewSettings, kind: Kind, preview: Preview, browser: string) {
  const secret = randomBytes(24).toString("base64url");
  const newest = tx.db.selectFrom("previewPasses").select("hash").orderBy("expiresAt", "desc").limit(MAX_KEPT);
  await tx.db
    .deleteFrom("previewPasses")
    .where((row) => row.or([row("expiresAt", "<=", tx.now), row("hash", "not in", newest)]))
    .execute();
  await tx.db
    .insertInto("previewPasses")
    .values({ hash: hashOf(settings, kind, preview, secret), browser, expiresAt: tx.now + LIFE_MS[kind] })
    .execute();
  return secret;
}

/** Returns a URL that signs one browser in. It works once, within a minute. */
export async function issueTicket(tx: Tx, settings: PreviewSettings, preview: Preview, browser: string) {
  return `${preview.origin}${ENTRY_PATH}?ticket=${await issue(tx, settings, "ticket", preview, browser)}`;
}

/** Returns the value of Set-Cookie, or undefined if the ticket is invalid. */
export async function redeemTicket(tx: Tx, settings: PreviewSettings, preview: Preview, ticket: string) {
  const spent = await tx.db
    .deleteFrom("previewPasses")
    .where("hash", "=", hashOf(settings, "ticket", preview, ticket))
    .where("expiresAt", ">", tx.now)
    .returning("browser")
    .executeTakeFirst();
  if (!spent) return undefined;
  const secret = await issue(tx, settings, "cookie", preview, spent.browser);
  // A Strict cookie wouldn't be sent on arrival from the dashboard, which is another site.
  const attributes = `Path=/; Max-Age=${LIFE_MS.cookie / 1000}; HttpOnly; SameSite=Lax`;
  return `${cookieName(preview)}=${secret}; ${attributes}${isSecure(preview) ? "; Secure" : ""}`;
}

/** The sign-in behind a request's cookie. A page can add cookies of the same name, so each one is tried. */
export async function visitorOf(db: Db, now: number, settings: PreviewSettings, preview: Preview, cookies = "") {
  const hashes = [...cookies.matchAll(new RegExp(`(?:^|; *)${cookieName(preview)}=([\\w-]{32})`, "g"))]
    .slice(-MAX_COOKIES_TRIED)
    .map(([, secret = ""]) => hashOf(settings, "cookie", preview, secret));
  if (hashes.length === 0) return undefined;
  const found = await db
    .selectFrom("previewPasses")
    .innerJoin("signIns", "signIns.hash", "browser")
    .select(["browser", "token"])
    .where("previewPasses.hash", "in", hashes)
    .where("previewPasses.expiresAt", ">", now)
    .where("signIns.expiresAt", ">", now)
    .executeTakeFirst();
  return found && { browser: found.browser, token: found.token ?? undefined };
}
