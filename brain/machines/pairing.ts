import { createHash, randomBytes, X509Certificate } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { InviteStateView } from "../../common/api/views.ts";
import {
  type PairRequest,
  type ProbeRequest,
  Refusal_Cause,
  type RefusalSchema,
  type RenewResponseSchema,
} from "../../common/gen/farhand/v1/link_pb.ts";
import { encodeInvite } from "../../common/invite.ts";
import { MACHINE_NAME_PATTERN, MACHINE_NAME_RULE } from "../../common/limits.ts";
import { LINK_VERSIONS, versionMismatch } from "../../common/versions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Authority } from "./authority.ts";
import { revokeMachine } from "./jobs.ts";
import { findMachine, getMachine } from "./machines.ts";

const INVITE_LIFE_MS = 10 * 60_000;
/** How long an expired invite is kept, so that its holder can be told that it expired or was used. */
const INVITE_MEMORY_MS = 7 * 24 * 60 * 60_000;
const NEW_INVITE = "Make a new one with `farhand machine invite`.";

export type Refusal = MessageInitShape<typeof RefusalSchema>;

/** Where daemons find this brain. */
export interface PublicAddresses {
  addresses: string[];
  url: string;
}

const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest();

export async function createInvite(
  tx: Tx,
  authority: Authority,
  where: PublicAddresses,
): Promise<{ id: string; invite: string; expiresAt: number }> {
  const secret = randomBytes(16);
  const id = sha256(secret).toString("hex");
  const expiresAt = tx.now + INVITE_LIFE_MS;
  await tx.db
    .deleteFrom("invites")
    .where("expiresAt", "<", tx.now - INVITE_MEMORY_MS)
    .execute();
  await tx.db.insertInto("invites").values({ secretHash: id, expiresAt }).execute();
  return {
    id,
    invite: encodeInvite({ ...where, secret, caFingerprint: sha256(authority.certificate.raw) }),
    expiresAt,
  };
}

export async function stateOfInvite(db: Db, id: string, now: number): Promise<InviteStateView> {
  const invite = await db
    .selectFrom("invites")
    .leftJoin("machines", "machines.pairedAt", "invites.usedAt")
    .select(["invites.usedAt", "invites.expiresAt", "machines.name"])
    .where("secretHash", "=", id)
    .executeTakeFirst();
  if (!invite) throw new Rejection("not_found", `This brain doesn't know the invite. ${NEW_INVITE}`);
  if (invite.usedAt !== null) return { state: "used", machine: invite.name ?? undefined };
  return { state: invite.expiresAt > now ? "open" : "expired" };
}

/** Returns the new machine's certificate. A rejected request leaves its invite unspent. */
export async function pair(
  tx: Tx,
  authority: Authority,
  { versions, secret, name, publicKey }: PairRequest,
): Promise<string> {
  const mismatch = versionMismatch(LINK_VERSIONS, versions);
  if (mismatch) throw new Rejection("invalid", mismatch);

  const secretHash = sha256(secret).toString("hex");
  const invite = await tx.db.selectFrom("invites").selectAll().where("secretHash", "=", secretHash).executeTakeFirst();
  if (!invite) throw new Rejection("not_found", `this brain doesn't know the invite.\n${NEW_INVITE}`);
  if (invite.usedAt !== null) throw new Rejection("conflict", `the invite was already used.\n${NEW_INVITE}`);
  if (invite.expiresAt <= tx.now) {
    const minutes = Math.ceil((tx.now - invite.expiresAt + 1) / 60_000);
    throw new Rejection(
      "conflict",
      `the invite expired ${minutes} minute${minutes === 1 ? "" : "s"} ago.\n${NEW_INVITE}`,
    );
  }
  if (!MACHINE_NAME_PATTERN.test(name)) throw new Rejection("invalid", `a machine's name is ${MACHINE_NAME_RULE}.`);
  if (await findMachine(tx.db, name)) {
    const remedy = `Choose another --name, or free this one with \`farhand machine revoke ${name}\`. The invite is still good.`;
    throw new Rejection("conflict", `a machine named "${name}" is already paired.\n${remedy}`);
  }

  const id = newId("machine");
  const certificate = await authority.certifyMachine(id, publicKey, tx.now);
  await tx.db
    .updateTable("invites")
    .set({ usedAt: tx.now })
    .where("secretHash", "=", secretHash)
    .where("usedAt", "is", null)
    .returning("usedAt")
    .executeTakeFirstOrThrow();
  await tx.db.insertInto("machines").values({ id, name, pairedAt: tx.now, presenceAt: tx.now }).execute();
  tx.publish({ type: "machine", name, online: false });
  return certificate;
}

/** Why the machine may not have a link or a certificate, if it may not. */
export async function refusalFor(db: Db, machineId: string | undefined): Promise<Refusal | undefined> {
  const machine = await db
    .selectFrom("machines")
    .select("revokedAt")
    .where("id", "=", machineId ?? "")
    .executeTakeFirst();
  const remedy = "Pair it again with an invite from `farhand machine invite`.";
  if (!machine) return { cause: Refusal_Cause.IDENTITY, message: `The brain doesn't know this machine. ${remedy}` };
  if (machine.revokedAt !== null)
    return { cause: Refusal_Cause.REVOKED, message: `This machine was revoked. ${remedy}` };
  return undefined;
}

function parseCertificate(pem: string): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch {
    throw new Rejection("invalid", "that is not a certificate.");
  }
}

export async function renew(
  tx: Tx,
  authority: Authority,
  certificatePem: string,
): Promise<MessageInitShape<typeof RenewResponseSchema>> {
  const old = parseCertificate(certificatePem);
  const machineId = authority.machineIdIn(old);
  const refusal = await refusalFor(tx.db, machineId);
  if (refusal || !machineId) return { answer: { case: "refusal", value: refusal ?? {} } };
  const publicKey = old.publicKey.export({ type: "spki", format: "der" });
  return { answer: { case: "certificatePem", value: await authority.certifyMachine(machineId, publicKey, tx.now) } };
}

export async function probe(tx: Tx, authority: Authority, { versions, certificatePem }: ProbeRequest) {
  const mismatch = versionMismatch(LINK_VERSIONS, versions);
  const refusal = mismatch
    ? { cause: Refusal_Cause.VERSION, message: mismatch }
    : await refusalFor(tx.db, authority.machineIdIn(parseCertificate(certificatePem)));
  return { now: BigInt(tx.now), refusal };
}

/** `verified` is the caller's certificate, if TLS has checked it. */
export async function unpair(tx: Tx, authority: Authority, verified: Buffer | undefined): Promise<void> {
  const machineId = verified && authority.machineIdIn(new X509Certificate(verified));
  if (!machineId) throw new Rejection("forbidden", "the machine's certificate is missing, invalid or out of date.");
  if (!(await refusalFor(tx.db, machineId))) await revokeMachine(tx, await getMachine(tx.db, machineId));
}
