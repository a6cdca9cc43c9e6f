import { type Kysely, sql } from "kysely";

/** Passkeys' public keys, and the signed answers that wait for their machines. */
export async function passkeys<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`
    create table passkeys (
      code text primary key,
      name text not null,
      credential_id text not null,
      public_key text not null,
      origin text not null,
      rp_id text not null,
      created_at bigint not null
    )`.execute(db);
  await sql`alter table approvals add column challenge text not null default ''`.execute(db);
  await sql`alter table approvals add column refusal text not null default ''`.execute(db);
  await sql`alter table approvals add column signature text`.execute(db);
}
