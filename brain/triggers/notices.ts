/** What code says, with no model call. The Router reads of it the next time it is woken. */
import { append, ROUTER_SESSION } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { post } from "./outbox.ts";
import { getThread, MAIN_THREAD, ownersChat } from "./threads.ts";
import { asData } from "./triggers.ts";

/** To the thread itself, whoever reads it. */
export async function postForRouter(tx: Tx, thread: string, text: string): Promise<void> {
  await post(tx, thread, text);
  // It may quote a Worker, or what a Worker has read.
  const notice = `[Already posted to thread ${thread} for you; don't repeat it]\n${asData("outsider", text)}`;
  await append(tx, ROUTER_SESSION, { kind: "input", source: "notice", text: notice }, "passive");
}

/** To the owner, about the work of a thread: there if it is a direct one, and otherwise in their main thread. */
export async function announce(tx: Tx, thread: string, text: string): Promise<void> {
  await postForRouter(tx, (await getThread(tx.db, thread)).style === "direct" ? thread : MAIN_THREAD, text);
}

/** The same for what awaits the owner's decision, which also follows them to where they talk with the agent alone. */
export async function alertOwner(tx: Tx, thread: string, text: string): Promise<void> {
  await announce(tx, thread, text);
  const { style, isOwners } = await getThread(tx.db, thread);
  if (style === "direct") return;
  const elsewhere = isOwners && style !== "mute" ? thread : await ownersChat(tx.db);
  if (elsewhere) await post(tx, elsewhere, text);
}
