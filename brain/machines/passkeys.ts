/**
 * The passkeys that were created in the dashboard. A passkey grants nothing until the owner confirms it at a machine.
 */
import { X509Certificate } from "node:crypto";
import { passkeyFlaw } from "../../common/passkey-check.ts";
import { MAX_PASSKEYS, type PublicPasskey, passkeyCode } from "../../common/passkeys.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import type { Authority } from "./authority.ts";
import { infoOf, type Machine } from "./machines.ts";
import { refusalFor } from "./pairing.ts";

export type Passkey = Row<"passkeys">;

export const listPasskeys = (db: Db): Promise<Passkey[]> =>
  db.selectFrom("passkeys").selectAll().orderBy("createdAt").orderBy("code").execute();

/** The passkeys that the machine last said it trusts. */
export async function passkeysOf(db: Db, machine: Pick<Machine, "info">): Promise<Passkey[]> {
  const { passkeyCodes } = infoOf(machine);
  return (await listPasskeys(db)).filter(({ code }) => passkeyCodes.includes(code));
}

export async function addPasskey(tx: Tx, given: PublicPasskey & { name: string }): Promise<Passkey> {
  const flaw = passkeyFlaw(given);
  if (flaw) throw new Rejection("invalid", `That passkey can't be used: ${flaw}.`);
  const others = await listPasskeys(tx.db);
  if (others.some(({ credentialId }) => credentialId === given.credentialId)) {
    throw new Rejection("conflict", "That passkey has been added already.");
  }
  if (others.length >= MAX_PASSKEYS) throw new Rejection("too_many", `There are ${MAX_PASSKEYS} passkeys. Forget one.`);
  const passkey = { ...given, code: await passkeyCode(given), createdAt: tx.now };
  await tx.db.insertInto("passkeys").values(passkey).execute();
  return passkey;
}

export async function forgetPasskey(tx: Tx, code: string): Promise<void> {
  const { numDeletedRows } = await tx.db.deleteFrom("passkeys").where("code", "=", code).executeTakeFirst();
  if (numDeletedRows === 0n) throw new Rejection("not_found", `There is no passkey with the code "${code}".`);
}

/** Answers `farhand-daemon passkey add`. `verified` is the caller's certificate, if TLS accepted it. */
export async function offerPasskeys({ db }: Tx, authority: Authority, verified: Buffer | undefined) {
  const machineId = verified && authority.machineIdIn(new X509Certificate(verified));
  if (!machineId || (await refusalFor(db, machineId))) {
    throw new Rejection("forbidden", "The machine's certificate is missing, revoked or out of date.");
  }
  return { passkeys: await listPasskeys(db) };
}
