import type { Db } from "./store.ts";

/** A file that a task handed over, or an attachment. Undefined once retention has removed it. */
export async function storedFile(db: Db, id: string): Promise<{ name: string; bytes: Uint8Array } | undefined> {
  const table = id.startsWith("attachment_") ? "attachments" : "files";
  const file = await db.selectFrom(table).select(["name", "bytes"]).where("id", "=", id).executeTakeFirst();
  return file && { name: file.name ?? id, bytes: file.bytes };
}
