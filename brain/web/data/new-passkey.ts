import type { PasskeyView } from "../../../common/api/approval-views.ts";
import type { PublicPasskey } from "../../../common/passkeys.ts";
import { ALGORITHMS, publicKeyIn } from "./attestation.ts";
import { credentialsHere, inPlainWords, toBase64url } from "./passkeys.ts";

const random = () => crypto.getRandomValues(new Uint8Array(16));

/**
 * Call this directly from a tap's handler. The challenge is never verified: a machine trusts the key because the owner
 * types its code there.
 */
export async function createPasskey(name: string, others: PasskeyView[]): Promise<PublicPasskey> {
  const { origin, hostname: rpId } = location;
  const publicKey: PublicKeyCredentialCreationOptions = {
    challenge: random(),
    rp: { id: rpId, name: "Farhand" },
    // With the same user id, a password manager would overwrite an earlier passkey that machines still trust.
    user: { id: random(), name: `Farhand approvals (${name})`, displayName: name },
    pubKeyCredParams: [...ALGORITHMS.keys()].map((alg) => ({ type: "public-key", alg })),
    excludeCredentials: credentialsHere(others),
    authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
  };
  const credential = (await navigator.credentials.create({ publicKey }).catch(inPlainWords)) as PublicKeyCredential;
  const { attestationObject } = credential.response as AuthenticatorAttestationResponse;
  return { credentialId: toBase64url(credential.rawId), publicKey: publicKeyIn(attestationObject), origin, rpId };
}
