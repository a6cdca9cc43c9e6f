/** The passkeys that the owner has confirmed at this machine. They are in the journal, which no confined job can see. */
import type { PublicPasskey } from "../../common/passkeys.ts";
import type { Journal } from "../jobs/journal.ts";
import type { Answerer } from "./records.ts";

export interface TrustedPasskey extends PublicPasskey {
  code: string;
  name: string;
  /** The highest counter that it has signed with. A synced passkey keeps no counter, and always reports zero. */
  counter: number;
  addedAt: number;
  usedAt: number | null;
}

export const signerOf = (code: string): Answerer => `passkey ${code}`;

/** Oldest first. */
export function trustedPasskeys(journal: Journal): TrustedPasskey[] {
  return journal
    .sql(
      `select code, name, credential_id as credentialId, public_key as publicKey, origin, rp_id as rpId, counter,
         added_at as addedAt, used_at as usedAt from passkeys order by rowid`,
    )
    .all();
}

export function trustPasskey(journal: Journal, passkey: PublicPasskey & { code: string; name: string }): void {
  const { code, name, credentialId, publicKey, origin, rpId } = passkey;
  journal
    .sql(
      "insert into passkeys (code, name, credential_id, public_key, origin, rp_id, added_at) values (?, ?, ?, ?, ?, ?, ?)",
    )
    .run(code, name, credentialId, publicKey, origin, rpId, Date.now());
}

export function recordUse(journal: Journal, code: string, counter: number): void {
  journal.sql("update passkeys set counter = ?, used_at = ? where code = ?").run(counter, Date.now(), code);
}

/** For when the machine leaves its brain, whose dashboard they belong to. */
export function distrustAllPasskeys(journal: Journal): void {
  for (const { code } of trustedPasskeys(journal)) distrustPasskey(journal, code);
}

/** Also revokes the hosts that the passkey allowed. A job that it approved asks again if it hasn't started. */
export function distrustPasskey(journal: Journal, code: string): void {
  journal.atomically(() => {
    journal.sql("delete from passkeys where code = ?").run(code);
    journal
      .sql("delete from approvals where host is not null and answer != 'denied' and answered_by = ?")
      .run(signerOf(code));
  });
}
