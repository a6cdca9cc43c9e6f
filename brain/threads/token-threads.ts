/**
 * The threads of a token with the scope `outsider`. Each such token has names of its own: the thread that it calls `main`
 * is stored as `token:NAME.MARK/main`. So it has no way to name the owner's thread, or another token's.
 *
 * `outsider` is that NAME.MARK, as in `Caller`. It is undefined for a caller who sees everything, under the stored names.
 */
import { sql } from "kysely";
import type { Db } from "../store/store.ts";

export type Outsider = string | undefined;

const MARK_LENGTH = 10;
const TOKEN_THREAD = new RegExp(`^token:[\\w.-]+\\.[\\da-f]{${MARK_LENGTH}}/`);

/** The mark distinguishes a token from an earlier one of the same name. */
export const outsiderOf = ({ name, hash }: { name: string; hash: string }) => `${name}.${hash.slice(0, MARK_LENGTH)}`;

export const isTokenThread = (id: string) => TOKEN_THREAD.test(id);

/** The stored id of the thread that the caller knows by this name. */
export const threadIdFor = (outsider: Outsider, name: string) => (outsider ? `token:${outsider}/${name}` : name);

/** The name by which the caller knows a stored thread. Undefined if the thread is not theirs. */
export function threadNameFor(outsider: Outsider, id: string): string | undefined {
  const prefix = threadIdFor(outsider, "");
  return id.startsWith(prefix) ? id.slice(prefix.length) : undefined;
}

/** The ids of the threads that the caller may see, as a subquery. */
export function threadsFor(db: Db, outsider: Outsider) {
  const all = db.selectFrom("threads").select("threads.id");
  if (!outsider) return all;
  const prefix = threadIdFor(outsider, "");
  return all.where("style", "=", "token").where(sql`substr(threads.id, 1, ${sql.lit(prefix.length)})`, "=", prefix);
}
