/** A long web page is shown in numbered pages. Its text is kept with the task, so that the next page needs no download. */
import { createHash } from "node:crypto";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { PageRequest } from "./page.ts";

const PAGE_LENGTH = 16_000;
/** How many texts are kept for each task. An older one must be fetched again. */
const MAX_KEPT_TEXTS = 16;
const ID_PREFIX = "page_";

const idOf = (taskId: string, { url, whole }: PageRequest) =>
  ID_PREFIX + createHash("sha256").update(`${taskId} ${whole} ${url}`).digest("hex");

/** Splits at the end of a paragraph or line where the second half of a page has one. */
function split(text: string): string[] {
  const pages: string[] = [];
  let rest = text;
  while (rest.length > PAGE_LENGTH) {
    const most = rest.slice(0, PAGE_LENGTH).replace(/[\ud800-\udbff]$/, "");
    const ends = ["\n\n", "\n"].map((mark) => most.lastIndexOf(mark) + mark.length);
    const end = ends.find((at) => at > PAGE_LENGTH / 2) ?? most.length;
    pages.push(rest.slice(0, end));
    rest = rest.slice(end);
  }
  return [...pages, rest];
}

/** Every page starts with the text's first line, which says that it is from the web. */
export function pageOf(text: string, { page, whole }: PageRequest): string {
  const bodyStart = text.indexOf("\n") + 1;
  const pages = split(text.slice(bodyStart));
  if (page > pages.length) throw new Rejection("invalid", `There is no page ${page}. The last is ${pages.length}.`);
  if (pages.length === 1) return text;
  const next = page < pages.length ? ` For more, use fetch {url, ${whole ? "whole, " : ""}page: ${page + 1}}.` : "";
  return `${text.slice(0, bodyStart)}${pages[page - 1]}\n[Page ${page} of ${pages.length}.${next}]`;
}

export async function keptText(db: Db, taskId: string, request: PageRequest): Promise<string | undefined> {
  const row = await db.selectFrom("files").select("bytes").where("id", "=", idOf(taskId, request)).executeTakeFirst();
  return row && Buffer.from(row.bytes).toString();
}

/** Replaces what an earlier fetch of the same address kept. */
export async function keepText({ db, now }: Tx, taskId: string, request: PageRequest, text: string): Promise<void> {
  const id = idOf(taskId, request);
  await db.deleteFrom("files").where("id", "=", id).execute();
  if (text.length <= PAGE_LENGTH) return;
  const kept = await db
    .selectFrom("files")
    .select("id")
    .where("taskId", "=", taskId)
    .where("id", "like", `${ID_PREFIX}%`)
    .orderBy("createdAt", "desc")
    .execute();
  for (const old of kept.slice(MAX_KEPT_TEXTS - 1)) await db.deleteFrom("files").where("id", "=", old.id).execute();
  const bytes = Buffer.from(text);
  await db.insertInto("files").values({ id, taskId, name: null, size: bytes.length, bytes, createdAt: now }).execute();
}
