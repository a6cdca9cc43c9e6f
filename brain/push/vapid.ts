/**
 * The key that identifies this brain to push services (RFC 8292). Subscriptions are tied to it, so it never changes.
 */
import { createPrivateKey, createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import { HOUR_MS } from "../../common/time.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Store } from "../store/store.ts";

/** Apple refuses a token that lasts over a day, and asks for no more than one new token an hour. */
const TOKEN_LIFE_MS = 12 * HOUR_MS;
/** The length of the public key's curve point, which is at the end of its SPKI encoding. */
const POINT_BYTES = 65;

async function privateKey(store: Store): Promise<string> {
  return (
    (await readSaved(store.db, "push", "key")) ??
    store.transact(async (tx) => {
      const made = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;
      const pem = (await readSaved(tx.db, "push", "key")) ?? String(made.export({ type: "pkcs8", format: "pem" }));
      await save(tx, "push", "key", pem);
      return pem;
    })
  );
}

const publicPart = (pem: string) =>
  createPublicKey(pem).export({ type: "spki", format: "der" }).subarray(-POINT_BYTES).toString("base64url");

export const publicKey = async (store: Store) => publicPart(await privateKey(store));

const encoded = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

/** Returns a function that gives the Authorization header for a push service's origin. */
export function authorizer(store: Store, contact: string): (origin: string) => Promise<string> {
  let [headers, since] = [new Map<string, string>(), 0];
  return async (origin) => {
    if (Math.abs(store.now() - since) > TOKEN_LIFE_MS / 2) [headers, since] = [new Map(), store.now()];
    const known = headers.get(origin);
    if (known) return known;
    const pem = await privateKey(store);
    const claims = { aud: origin, exp: Math.floor((since + TOKEN_LIFE_MS) / 1000), sub: contact };
    const unsigned = `${encoded({ typ: "JWT", alg: "ES256" })}.${encoded(claims)}`;
    const signature = sign("sha256", Buffer.from(unsigned), { key: createPrivateKey(pem), dsaEncoding: "ieee-p1363" });
    const header = `vapid t=${unsigned}.${signature.toString("base64url")}, k=${publicPart(pem)}`;
    headers.set(origin, header);
    return header;
  };
}
