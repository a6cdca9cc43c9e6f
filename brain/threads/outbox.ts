import { newId } from "../store/ids.ts";
import type { Tx } from "../store/store.ts";
import type { Style } from "../store/tables.ts";
import { fitsChat, leadOf } from "./chat-length.ts";
import { letterPieces } from "./letter-length.ts";
import { getThread, MAIN_THREAD } from "./threads.ts";

/**
 * Queues a post as part of the transaction that decided on it. In a chat, its detail goes as a file.
 * `fileId` names a handed file that goes with the text, where the channel can send one.
 */
export async function post(tx: Tx, thread: string, text: string, detail?: string, fileId?: string): Promise<void> {
  const { style } = await getThread(tx.db, thread);
  const threadId = style === "mute" ? MAIN_THREAD : thread;
  for (const [index, piece] of piecesOf(style, text, detail).entries()) {
    const row = {
      ...piece,
      fileId: index === 0 ? fileId : undefined,
      key: newId("post"),
      threadId,
      createdAt: tx.now,
      dueAt: tx.now,
    };
    await tx.db.insertInto("outbox").values(row).execute();
  }
  tx.hint("outbox");
}

function piecesOf(style: Style, text: string, detail: string | undefined): { text: string; isFile?: 1 }[] {
  const whole = detail ? `${text}\n\n${detail}` : text;
  if (style === "letter") return letterPieces(whole).map((piece) => ({ text: piece }));
  if (style !== "chat") return [{ text: whole }];
  if (!fitsChat(text)) return [{ text: leadOf(text) }, { text: whole, isFile: 1 }];
  return detail ? [{ text }, { text: detail, isFile: 1 }] : [{ text }];
}
