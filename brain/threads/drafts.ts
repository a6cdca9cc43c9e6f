/**
 * Posts that the owner's Router has written for a thread that others read. That Router has read the owner's private
 * threads, so the owner sees each such post before it is sent.
 */
import { quoted } from "../../common/literal.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Tx } from "../store/store.ts";
import { postForRouter } from "./notices.ts";
import { post } from "./outbox.ts";
import { getThread } from "./threads.ts";

const DRAFTS = "drafts";

export interface Draft {
  thread: string;
  text: string;
}

/** The space matters: retention deletes old keys that contain one, so a draft that is never sent is forgotten. */
const keyOf = (id: string) => `draft ${id}`;

/** Shows the draft in `ownersThread`. */
export async function offerDraft(tx: Tx, ownersThread: string, draft: Draft): Promise<void> {
  const id = newId("draft");
  await save(tx, DRAFTS, keyOf(id), JSON.stringify(draft));
  // Commands that come by mail aren't carried out, so the owner must use the CLI.
  const isMail = (await getThread(tx.db, ownersThread)).style === "letter";
  const how = isMail ? `run \`farhand ask "post ${id}"\`` : `send me \`post ${id}\``;
  const offer = `Others read ${quoted(draft.thread)}. To post what follows there, ${how}.`;
  await post(tx, ownersThread, `${offer}\n\n${draft.text}`);
}

/** Returns what the owner is told. A draft is posted once. */
export async function postDraft(tx: Tx, id: string): Promise<string> {
  const saved = await readSaved(tx.db, DRAFTS, keyOf(id));
  if (!saved) throw new Rejection("not_found", `There is no draft ${id}. It may have been posted already.`);
  const { thread, text }: Draft = JSON.parse(saved);
  await tx.db.deleteFrom("sourceState").where("source", "=", DRAFTS).where("key", "=", keyOf(id)).execute();
  await postForRouter(tx, thread, text);
  return `Posting it to ${quoted(thread)}.`;
}
