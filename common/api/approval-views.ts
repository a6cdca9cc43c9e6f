import { z } from "zod";
import { MAX_PASSKEY_NAME_LENGTH } from "../passkeys.ts";
import { DECISIONS, JOB_STATES } from "./states.ts";

const text = z.string().optional();
const base64url = (most: number) => z.base64url().min(1).max(most);
/** WebAuthn allows 1,023 bytes. */
const credentialId = base64url(1364);

export const NewPasskey = z
  .strictObject({
    name: z.string().trim().min(1).max(MAX_PASSKEY_NAME_LENGTH),
    credentialId,
    publicKey: z.string().max(2048).describe("A JSON Web Key, as text."),
    origin: z.string().max(300),
    rpId: z.string().max(300),
  })
  .meta({ id: "NewPasskey" });

export const PasskeyView = z
  .object({
    code: z.string(),
    name: z.string(),
    credentialId: z.string(),
    origin: z.string(),
    createdAt: z.iso.datetime(),
    machines: z.array(z.string()).describe("Those where the owner has confirmed it."),
  })
  .meta({ id: "PasskeyView" });
export type PasskeyView = z.infer<typeof PasskeyView>;

export const Signature = z
  .strictObject({
    credentialId,
    authenticatorData: base64url(2048),
    clientDataJson: base64url(4096),
    signature: base64url(2048),
  })
  .describe("A WebAuthn assertion, whose challenge is the text `farhand DECISION CHALLENGE`.")
  .meta({ id: "PasskeySignature" });
export type Signature = z.infer<typeof Signature>;

export const ApprovalView = z
  .object({
    id: z.string(),
    job: z.string(),
    machine: z.string(),
    scope: z.string(),
    kind: z.enum(["job", "host"]),
    needs: z
      .array(z.string())
      .describe("unconfined, no-undo, workspaces, macos-trust, profile:NAME and secret:NAME, or host:HOST:PORT."),
    relayable: z.boolean().describe("The machine takes an answer through this API, with no signature."),
    signable: z
      .object({ challenge: z.string(), passkeys: z.array(PasskeyView.pick({ credentialId: true, origin: true })) })
      .optional()
      .describe("The machine takes an answer that one of these passkeys has signed."),
    refusal: text.describe("Why the machine refused the last signed answer."),
    machineOnline: z.boolean().optional(),
    jobState: z.enum(JOB_STATES).optional(),
    settledAt: z.iso.datetime().optional().describe("When the machine was found to have stopped waiting for it."),
    decision: z.enum(DECISIONS).optional().describe("An answer that is on its way to the machine."),
    askedAt: z.iso.datetime(),
    operation: text,
    folder: text,
    file: text,
    command: text,
    secrets: z.array(z.string()).optional(),
    exposedSecrets: z.array(z.string()).optional().describe("Those whose real value the command gets."),
    takesInput: z.boolean().optional(),
    fromOutsider: z.boolean().optional(),
    content: text,
    oldText: text,
    newText: text,
    input: text,
    endsInput: z.boolean().optional(),
  })
  .meta({ id: "ApprovalView" });
export type ApprovalView = z.infer<typeof ApprovalView>;
