/** The browser's half of answering with a passkey. */
import type { ApprovalView, Signature } from "../../../common/api/approval-views.ts";
import { allowsPasskeys, challengeFor, type Decision } from "../../../common/passkeys.ts";

const LOOPBACK = ["127.0.0.1", "[::1]"];
const HOW_TO_HOST =
  "Serve the brain over HTTPS under a host name, and set FARHAND_PUBLIC_URL to that address. Then run `farhand dashboard`, and open its link.";

export const toBase64url = (bytes: Uint8Array | ArrayBuffer) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

const fromBase64url = (text: string) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));

/** The passkeys that work at this page's origin, as WebAuthn credential descriptors. */
export const credentialsHere = (passkeys: { credentialId: string; origin: string }[]) =>
  passkeys
    .filter(({ origin }) => origin === location.origin)
    .map(({ credentialId }) => ({ type: "public-key" as const, id: fromBase64url(credentialId) }));

/** Why no passkey can work on this page, and what to do about it. In Markdown. */
export function passkeyObstacle(): string | undefined {
  if (LOOPBACK.includes(location.hostname)) {
    return `Browsers don't allow passkeys at an IP address. **For this computer**, run \`farhand dashboard\`, and change \`${location.hostname}\` to \`localhost\` in its link.\n\n**For a phone:** ${HOW_TO_HOST}`;
  }
  if (!allowsPasskeys(location))
    return `Browsers allow passkeys only over HTTPS, and never at an IP address. ${HOW_TO_HOST}`;
  if (!window.PublicKeyCredential)
    return "This browser has no passkeys. Open the dashboard in Safari, Chrome or Firefox, and not inside another app.";
  return undefined;
}

/**
 * Rethrows a WebAuthn error with a plain message. Browsers deliberately give the same error for a cancelled prompt, a
 * timeout and a missing passkey.
 */
export function inPlainWords(error: unknown): never {
  if (!(error instanceof Error)) throw error;
  if (error.name === "InvalidStateError") throw new Error("This device already has a passkey for this dashboard.");
  if (/certificate/i.test(error.message)) {
    throw new Error("The browser allows no passkey here, because it doesn't trust this address's HTTPS certificate.");
  }
  if (error.name !== "NotAllowedError") throw error;
  throw new Error("No passkey was used. The prompt was closed, or this device has no suitable passkey or screen lock.");
}

/** Call this directly from a tap's handler, or Safari won't show its prompt. */
export async function signDecision(
  signable: NonNullable<ApprovalView["signable"]>,
  decision: Decision,
): Promise<Signature> {
  const publicKey = {
    challenge: new TextEncoder().encode(challengeFor(signable.challenge, decision)),
    rpId: location.hostname,
    allowCredentials: credentialsHere(signable.passkeys),
    userVerification: "required",
  } as const;
  const credential = (await navigator.credentials.get({ publicKey }).catch(inPlainWords)) as PublicKeyCredential;
  const response = credential.response as AuthenticatorAssertionResponse;
  return {
    credentialId: toBase64url(credential.rawId),
    authenticatorData: toBase64url(response.authenticatorData),
    clientDataJson: toBase64url(response.clientDataJSON),
    signature: toBase64url(response.signature),
  };
}
