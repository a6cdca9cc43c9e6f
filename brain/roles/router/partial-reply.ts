import { stringSoFar } from "../../loop/streaming.ts";
import type { Block } from "../../models/model.ts";
import { ROUTER_SESSION } from "../../sessions/sessions.ts";
import type { Db } from "../../store/store.ts";
import type { PartialReply } from "../../threads/partial-replies.ts";
import { readInbox } from "../../triggers/inbox.ts";

const MAX_LENGTH = 100_000;

/** A guess at what an unfinished reply of the owner's Router will post, and where. Only threads of the CLI and API are shown one. */
export async function partialReply(db: Db, read: number, blocks: Block[]): Promise<PartialReply | undefined> {
  const calls = blocks.filter((block) => block.type === "call");
  const args = calls.find(({ name }) => name === "reply")?.arguments.slice(0, MAX_LENGTH) ?? "";
  const plain = blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
  // Text beside a tool call is never posted.
  const text = (calls.length > 0 ? stringSoFar(args, "text") : plain.slice(0, MAX_LENGTH)).trim();
  if (!text) return undefined;
  const named = stringSoFar(args, "thread");
  const items = (await readInbox(db, { session: ROUTER_SESSION, read })).filter(({ threadId, answered }) =>
    named ? threadId === named : !answered,
  );
  const [first] = items;
  const isClear = first?.style === "direct" && items.every(({ threadId }) => threadId === first.threadId);
  return isClear ? { threadId: first.threadId, text: text.replace(/[\ud800-\udbff]$/, "") } : undefined;
}
