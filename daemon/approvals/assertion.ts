/** Checks a WebAuthn assertion, as in "Verifying an Authentication Assertion" of the W3C's specification. */
import { createHash, verify } from "node:crypto";
import type { PasskeySignature } from "../../common/gen/farhand/v1/passkey_pb.ts";
import { publicKeyOf } from "../../common/passkey-check.ts";
import type { TrustedPasskey } from "./passkeys.ts";

/** Authenticator data starts with the hash of the relying party, a byte of flags and a 32-bit counter. */
const FLAGS_AT = 32;
const COUNTER_AT = 33;
const HEADER_BYTES = 37;
const USER_PRESENT = 0x01;
const USER_VERIFIED = 0x04;

const sha256 = (data: string | Uint8Array) => createHash("sha256").update(data).digest();

type Checked = { counter: number } | { flaw: string };
type Signer = Pick<TrustedPasskey, "publicKey" | "origin" | "rpId" | "counter">;

export function checkAssertion(passkey: Signer, assertion: PasskeySignature, challenge: Uint8Array): Checked {
  const data = Buffer.from(assertion.authenticatorData);
  const key = publicKeyOf(passkey);
  const signed = Buffer.concat([data, sha256(assertion.clientDataJson)]);
  // Nothing else is read until the passkey is known to have signed it.
  if (!verify(key.asymmetricKeyType === "ed25519" ? null : "sha256", signed, key, assertion.signature)) {
    return { flaw: "the signature isn't that passkey's" };
  }
  const client = parseClientData(assertion.clientDataJson);
  if (client.type !== "webauthn.get" || data.length < HEADER_BYTES)
    return { flaw: "what was signed isn't an assertion" };
  if (client.challenge !== Buffer.from(challenge).toString("base64url")) {
    return { flaw: "the signature is for another job, machine or decision, or is out of date" };
  }
  if (client.origin !== passkey.origin || client.crossOrigin || client.topOrigin !== undefined) {
    return { flaw: `it wasn't signed on a page of ${passkey.origin}` };
  }
  if (!sha256(passkey.rpId).equals(data.subarray(0, FLAGS_AT))) return { flaw: `it wasn't signed for ${passkey.rpId}` };
  const flags = data.readUInt8(FLAGS_AT);
  if (!(flags & USER_PRESENT && flags & USER_VERIFIED)) {
    return { flaw: "the device didn't verify you by fingerprint, face or PIN" };
  }
  const counter = data.readUInt32BE(COUNTER_AT);
  if (passkey.counter > 0 && counter <= passkey.counter) {
    return { flaw: "the passkey's counter went backwards, so the signature is old or the passkey was copied" };
  }
  return { counter };
}

function parseClientData(bytes: Uint8Array): Record<string, unknown> {
  try {
    return { ...JSON.parse(new TextDecoder().decode(bytes)) };
  } catch {
    // It then has no type, and is refused for that.
    return {};
  }
}
