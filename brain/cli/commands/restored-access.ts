/** A backup lacks the revocations made after it, so a restore copies them from the database that it replaces. */
import { existsSync } from "node:fs";
import { forgetAllSignIns } from "../../calls/mcp/sign-in-state.ts";
import { revokeMachine } from "../../machines/jobs.ts";
import { forgetPasskey, listPasskeys } from "../../machines/passkeys.ts";
import { readSaved } from "../../store/saved.ts";
import { copySqlite } from "../../store/sqlite.ts";
import { openStore, type Tx } from "../../store/store.ts";
import { unpairAccounts } from "../../triggers/paired-accounts.ts";

export interface Access {
  /** The brain's CA certificate, which identifies the brain. */
  authority: string;
  revokedMachines: Set<string>;
  tokenHashes: Set<string>;
  passkeyCodes: Set<string>;
  /** The machines that have never been online. */
  neverLinked: string[];
}

/** Works on a copy at `scratch`. Undefined if the database is missing or damaged, or if its brain has moved on to PostgreSQL. */
export async function accessIn(database: string, scratch: string): Promise<Access | undefined> {
  if (!existsSync(database)) return undefined;
  try {
    copySqlite(database, scratch);
    const store = await openStore({ engine: "sqlite", path: scratch });
    const { db } = store;
    const [{ certificatePem }, machines, tokens, passkeys, moved] = await Promise.all([
      db.selectFrom("authority").select("certificatePem").executeTakeFirstOrThrow(),
      db.selectFrom("machines").select(["id", "revokedAt", "journalId"]).execute(),
      db.selectFrom("tokens").select("hash").execute(),
      db.selectFrom("passkeys").select("code").execute(),
      readSaved(db, "brain", "moved"),
    ]).finally(() => store.close());
    if (moved) return undefined;
    return {
      authority: certificatePem,
      revokedMachines: new Set(machines.flatMap(({ id, revokedAt }) => (revokedAt === null ? [] : id))),
      neverLinked: machines.flatMap(({ id, journalId }) => (journalId === null ? id : [])),
      tokenHashes: new Set(tokens.map(({ hash }) => hash)),
      passkeyCodes: new Set(passkeys.map(({ code }) => code)),
    };
  } catch {
    // Damage is a common reason to restore, so carry on. The owner is told what to check by hand.
    return undefined;
  }
}

/** Returns what the owner must be told. */
export async function revokeAgain(tx: Tx, latest: Access | undefined): Promise<string> {
  // Any invite may have been used, and any sign-in ended, since the backup.
  await tx.db.deleteFrom("invites").execute();
  await tx.db.deleteFrom("signIns").execute();
  await forgetAllSignIns(tx);
  const isUnpaired = (await unpairAccounts(tx)).length > 0;
  const pairAgain = isUnpaired ? " Pair your chat accounts again, with `farhand source pair`." : "";
  const { certificatePem } = await tx.db.selectFrom("authority").select("certificatePem").executeTakeFirstOrThrow();
  const machines = await tx.db.selectFrom("machines").selectAll().where("revokedAt", "is", null).execute();
  const tokens = await tx.db.selectFrom("tokens").select(["name", "hash"]).execute();
  const names = (items: { name: string }[]) => items.map(({ name }) => name).join(", ") || "none";
  const passkeys = await listPasskeys(tx.db);
  const passkeysInWords = (some: { name: string }[]) => (some.length > 0 ? ` Passkeys: ${names(some)}.` : "");
  if (latest?.authority !== certificatePem) {
    return (
      "No readable database of this brain says what was revoked after the backup. Revoke again any of these that was. " +
      `Machines: ${names(machines)}. Tokens: ${names(tokens)}.${passkeysInWords(passkeys)}${pairAgain}`
    );
  }
  const revoked = machines.filter(({ id }) => latest.revokedMachines.has(id));
  const removed = tokens.filter(({ hash }) => !latest.tokenHashes.has(hash));
  for (const machine of revoked) await revokeMachine(tx, machine);
  for (const { hash } of removed) await tx.db.deleteFrom("tokens").where("hash", "=", hash).execute();
  const forgotten = passkeys.filter(({ code }) => !latest.passkeyCodes.has(code));
  for (const { code } of forgotten) await forgetPasskey(tx, code);
  return `What was revoked after the backup stays revoked. Machines: ${names(revoked)}. Tokens: ${names(removed)}.${passkeysInWords(forgotten)}${pairAgain}`;
}
