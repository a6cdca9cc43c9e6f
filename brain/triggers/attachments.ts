/** Files that come with a message. A file from the CLI or API is uploaded first, and then claimed by one message. */
import { isUtf8 } from "node:buffer";
import { sql } from "kysely";
import { MAX_ATTACHMENT_BYTES } from "../../common/limits.ts";
import { DAY_MS } from "../../common/time.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import { asData } from "../threads/as-data.ts";

const MIB = 2 ** 20;
const OWNERS_UNCLAIMED = { bytes: 500 * MIB, files: 1000 };
const OUTSIDERS_A_DAY = { each: { bytes: 100 * MIB, files: 200 }, all: { bytes: 500 * MIB, files: 2000 } };
const MAX_NAME_LENGTH = 60;
/** How much the Router is shown of one message's text files, in total. */
const SHOWN_CHARACTERS = 8000;
/**
 * An upload that no message has claimed. A copy of a task's file has no message either, but its id has another prefix.
 */
const IS_UNCLAIMED = sql<boolean>`trigger_id is null and id like 'attachment%'`;

/** `uploader` is the outsider whose token was used for the upload, if any. */
export async function storeAttachment(tx: Tx, givenName: string, bytes: Buffer, uploader = ""): Promise<string> {
  if (bytes.length > MAX_ATTACHMENT_BYTES)
    throw new Rejection("too_large", `An attachment is at most ${MAX_ATTACHMENT_BYTES / MIB} MiB.`);
  await (uploader ? requireOutsidersRoom(tx, uploader, bytes.length) : requireOwnersRoom(tx, bytes.length));
  return insertAttachment(tx, givenName, bytes, null, uploader);
}

type Room = { bytes: number; files: number };

const hasRoom = (room: Room, kept: { size: number }[], added: number) =>
  kept.length < room.files && kept.reduce((sum, { size }) => sum + size, added) <= room.bytes;

async function requireOwnersRoom({ db }: Tx, size: number): Promise<void> {
  const unclaimed = db.selectFrom("attachments").select("size").where(IS_UNCLAIMED).where("uploader", "=", "");
  if (!hasRoom(OWNERS_UNCLAIMED, await unclaimed.execute(), size))
    throw new Rejection("too_many", "Too many attachments have no message yet. Send those, or wait a day.");
}

async function requireOutsidersRoom({ db, now }: Tx, uploader: string, size: number): Promise<void> {
  const uploads = db.selectFrom("attachments").select(["size", "uploader"]).where("uploader", "!=", "");
  const all = await uploads.where("createdAt", ">", now - DAY_MS).execute();
  const own = all.filter((upload) => upload.uploader === uploader);
  if (!hasRoom(OUTSIDERS_A_DAY.each, own, size) || !hasRoom(OUTSIDERS_A_DAY.all, all, size))
    throw new Rejection("too_many", "Too much has been uploaded in the last 24 hours. Try again later.");
}

export async function insertAttachment(
  tx: Tx,
  name: string,
  bytes: Buffer,
  triggerId: string | null,
  uploader = "",
): Promise<string> {
  const id = newId("attachment");
  const row = { id, name: plainName(name), size: bytes.length, bytes, triggerId, uploader, createdAt: tx.now };
  await tx.db.insertInto("attachments").values(row).execute();
  return id;
}

/** Makes an attachment of a file that a task has handed over, under the same id. Returns its name. */
export async function copyHandedFile({ db, now }: Tx, id: string): Promise<string> {
  const file = await db
    .selectFrom("files")
    .select(["name", "size", "bytes"])
    .where("id", "=", id)
    .executeTakeFirstOrThrow();
  const name = plainName(file.name ?? id);
  await db
    .insertInto("attachments")
    .values({ ...file, id, name, createdAt: now })
    .onConflict((conflict) => conflict.column("id").doNothing())
    .execute();
  return name;
}

/**
 * Makes a name safe as a file name on a machine and as a word in a command. A long name keeps its end, for the
 * extension.
 */
function plainName(name: string): string {
  const characters = [...name.replace(/[^\p{L}\p{M}\p{N}._+-]/gu, "_")].slice(-MAX_NAME_LENGTH);
  return characters.join("").replace(/^-|\.$/g, "_") || "_";
}

export async function claimAttachments(tx: Tx, triggerId: string, ids: string[], uploader = ""): Promise<void> {
  for (const id of new Set(ids)) {
    const free = tx.db
      .updateTable("attachments")
      .set({ triggerId })
      .where(IS_UNCLAIMED)
      .where("uploader", "=", uploader);
    if (!(await free.where("id", "=", id).returning("id").executeTakeFirst()))
      throw new Rejection("not_found", `There is no attachment "${id}" without a message. Upload it again.`);
  }
}

export async function attachmentBytes(db: Db, id: string): Promise<Buffer> {
  const { bytes } = await db.selectFrom("attachments").select("bytes").where("id", "=", id).executeTakeFirstOrThrow();
  return Buffer.from(bytes);
}

/**
 * Quotes a text file, to follow a heading. Only the start and end of a long one are shown. Empty for any other file.
 */
export function excerptOf(bytes: Buffer, most = SHOWN_CHARACTERS): string {
  if (bytes.length === 0 || bytes.includes(0) || !isUtf8(bytes)) return "";
  const text = bytes.toString().trimEnd();
  if (text.length <= most) return `\n${asData("outsider", text)}`;
  const [head, tail] = [text.slice(0, most / 4), text.slice(-0.75 * most)];
  return `\n${asData("outsider", head)}\n[${text.length - most} characters left out]\n${asData("outsider", tail)}`;
}

/** What the Router reads of a message's attachments. */
export async function describeAttachments(db: Db, ids: string[]): Promise<string[]> {
  const notes: string[] = [];
  for (const id of new Set(ids)) {
    const { name } = await db.selectFrom("attachments").select("name").where("id", "=", id).executeTakeFirstOrThrow();
    const bytes = await attachmentBytes(db, id);
    const excerpt = excerptOf(bytes, Math.floor(SHOWN_CHARACTERS / ids.length));
    notes.push(`[Attached, as data: ${name}, ${bytes.length} bytes, ${id}]${excerpt}`);
  }
  const advice =
    "[A task that you delegate or steer for this message gets the whole files, and sees images. To give one to a later task, put its id in the brief.]";
  return notes.length > 0 ? [...notes, advice] : [];
}

export async function forgetUnclaimedAttachments({ db, now }: Tx): Promise<void> {
  await db
    .deleteFrom("attachments")
    .where(IS_UNCLAIMED)
    .where("createdAt", "<", now - DAY_MS)
    .execute();
}
