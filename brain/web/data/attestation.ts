/**
 * Reads a new passkey's public key from its attestation. `getPublicKey()` can't be used: in Safari it supports only
 * ES256, and in several password managers it doesn't work at all.
 */
import { type CBORType, decodePartialCBOR } from "@levischuck/tiny-cbor";
import { toBase64url } from "./passkeys.ts";

/** In authenticator data, the length of the credential's id follows a 37-byte header and a 16-byte model id. */
const ID_LENGTH_AT = 53;
const ALGORITHM_LABEL = 3;

/**
 * The supported COSE algorithms, best first. Each has the constant fields of its JSON Web Key, and the COSE label of
 * every other field.
 */
export const ALGORITHMS = new Map<number, { fixed: object; labels: Record<string, number> }>([
  [-7, { fixed: { kty: "EC", crv: "P-256" }, labels: { x: -2, y: -3 } }],
  [-8, { fixed: { kty: "OKP", crv: "Ed25519" }, labels: { x: -2 } }],
  [-257, { fixed: { kty: "RSA" }, labels: { n: -1, e: -2 } }],
]);

const unreadable = () => new Error("This device made a kind of passkey that Farhand can't read.");

const fieldOf = (map: CBORType, key: string | number) => (map instanceof Map ? map.get(key) : undefined);

function bytesOf(map: CBORType, key: string | number): Uint8Array {
  const value = fieldOf(map, key);
  if (value instanceof Uint8Array) return value;
  throw unreadable();
}

/** Returns the public key as a JSON Web Key, in text form. */
export function publicKeyIn(attestationObject: ArrayBuffer): string {
  const data = bytesOf(decodePartialCBOR(new Uint8Array(attestationObject), 0)[0], "authData").slice();
  const keyAt = ID_LENGTH_AT + 2 + new DataView(data.buffer).getUint16(ID_LENGTH_AT);
  const [key] = decodePartialCBOR(data, keyAt);
  const algorithm = ALGORITHMS.get(Number(fieldOf(key, ALGORITHM_LABEL)));
  if (!algorithm) throw unreadable();
  const numbers = Object.entries(algorithm.labels).map(([name, label]) => [name, toBase64url(bytesOf(key, label))]);
  return JSON.stringify({ ...algorithm.fixed, ...Object.fromEntries(numbers) });
}
