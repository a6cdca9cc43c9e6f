/** Answers that come through the brain with a passkey's signature. The brain only carries them. */
import { createHash } from "node:crypto";
import type { PasskeySignature } from "../../common/gen/farhand/v1/passkey_pb.ts";
import { challengeFor, type Decision } from "../../common/passkeys.ts";
import type { Journal } from "../jobs/journal.ts";
import type { PolicyInForce } from "../policy/live-policy.ts";
import { checkAssertion } from "./assertion.ts";
import { recordUse, signerOf, trustedPasskeys } from "./passkeys.ts";
import { type Answerer, type Approval, newNonce } from "./records.ts";

/**
 * Whether a passkey may answer this approval. It never may for an unconfined job: the brain serves the page, so it
 * could get the owner to sign something that they weren't shown, and gain the whole account. A host's approval takes
 * effect at once, so it must wait until the policy is valid.
 */
export function isSignable(journal: Journal, { confined, host }: Approval, policy: PolicyInForce): boolean {
  return confined === 1 && !(policy.problem && host !== null) && trustedPasskeys(journal).length > 0;
}

/**
 * The challenge covers the id of this machine's journal, the approval, and the job byte for byte as it would run. It
 * stays the same across restarts.
 */
export function challengeOf(journal: Journal, { id, nonce, jobId, scope, needs, path, summary }: Approval): string {
  const offer: Uint8Array | null | undefined = journal.sql("select offer from jobs where id = ?").get(jobId)?.offer;
  return createHash("sha256")
    .update(JSON.stringify([journal.id, id, nonce, jobId, scope, needs, path, summary]))
    .update(offer ?? "")
    .digest("base64url");
}

/**
 * A refused signature also uses up the challenge. The brain sees the new one, drops the answer and lets the owner try
 * again.
 */
export function checkSigned(
  journal: Journal,
  approval: Approval,
  decision: Decision,
  signature: PasskeySignature,
): { by: Answerer } | { refusal: string } {
  function refuse(refusal: string) {
    journal.sql("update approvals set nonce = ?, refusal = ? where id = ?").run(newNonce(), refusal, approval.id);
    return { refusal };
  }
  const passkey = trustedPasskeys(journal).find(({ credentialId }) => credentialId === signature.credentialId);
  if (!passkey) return refuse("that passkey isn't confirmed at this machine");
  const checked = checkAssertion(
    passkey,
    signature,
    Buffer.from(challengeFor(challengeOf(journal, approval), decision)),
  );
  if ("flaw" in checked) return refuse(checked.flaw);
  recordUse(journal, passkey.code, checked.counter);
  return { by: signerOf(passkey.code) };
}
