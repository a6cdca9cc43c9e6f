/** Relays a passkey's signature to a machine. Only the machine's own check of the signature counts. */
import type { Signature } from "../../common/api/approval-views.ts";
import { challengeFor, type Decision } from "../../common/passkeys.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";
import { passkeysOf } from "./passkeys.ts";

/** Where the counter is in WebAuthn's authenticator data. */
const COUNTER_BYTES = [33, 37];

const bytesOf = (base64url: string) => Buffer.from(base64url, "base64url");

/** Rejects a signature that the machine would refuse. The machine may be offline, and the owner should find out now. */
export async function requireFitting(
  db: Db,
  approval: { name: string; info: string; challenge: string },
  decision: Decision,
  { credentialId, clientDataJson }: Signature,
): Promise<void> {
  if (!(await passkeysOf(db, approval)).some((passkey) => passkey.credentialId === credentialId)) {
    throw new Rejection("forbidden", `That passkey was forgotten here, or isn't confirmed at ${approval.name}.`);
  }
  if (
    !bytesOf(clientDataJson).includes(Buffer.from(challengeFor(approval.challenge, decision)).toString("base64url"))
  ) {
    throw new Rejection("conflict", `${approval.name} has a new challenge for this approval. Answer it again.`);
  }
}

export const signatureFrame = ({ credentialId, authenticatorData, clientDataJson, signature }: Signature) => ({
  credentialId,
  authenticatorData: bytesOf(authenticatorData),
  clientDataJson: bytesOf(clientDataJson),
  signature: bytesOf(signature),
});

type Answer = { signature: { authenticatorData: Buffer } | undefined };

const counterOf = ({ signature }: Answer) => signature?.authenticatorData.subarray(...COUNTER_BYTES) ?? Buffer.alloc(0);

/**
 * A machine refuses a counter that goes backwards, so queued answers must arrive in the order in which they were
 * signed.
 */
export const inSigningOrder = (a: Answer, b: Answer) => Buffer.compare(counterOf(a), counterOf(b));
