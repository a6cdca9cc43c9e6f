import { createPublicKey, type KeyObject } from "node:crypto";
import { allowsPasskeys, type PublicPasskey } from "./passkeys.ts";

const MIN_RSA_BITS = 2048;

export const publicKeyOf = ({ publicKey }: Pick<PublicPasskey, "publicKey">): KeyObject =>
  createPublicKey({ key: JSON.parse(publicKey), format: "jwk" });

/** Returns why a passkey can't be enrolled, if it can't. Both the brain and the machine check this. */
export function passkeyFlaw(passkey: PublicPasskey): string | undefined {
  const url = URL.canParse(passkey.origin) ? new URL(passkey.origin) : undefined;
  if (url?.origin !== passkey.origin || !allowsPasskeys(url))
    return "its origin is neither HTTPS at a name nor localhost";
  if (passkey.rpId !== url.hostname) return "its relying party isn't its origin's host";
  return isSupported(passkey) ? undefined : "its key isn't an ES256, RS256 or Ed25519 one";
}

function isSupported(passkey: PublicPasskey): boolean {
  try {
    const { asymmetricKeyType: type, asymmetricKeyDetails: details } = publicKeyOf(passkey);
    if (type === "rsa") return (details?.modulusLength ?? 0) >= MIN_RSA_BITS;
    return type === "ed25519" || details?.namedCurve === "prime256v1";
  } catch {
    // It isn't a key at all.
    return false;
  }
}
