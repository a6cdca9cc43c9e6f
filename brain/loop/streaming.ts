import type { Block, ToolSpec } from "../models/model.ts";
import type { Store } from "../store/store.ts";
import { setPartialReply } from "../threads/partial-replies.ts";
import type { PartialReplyOf } from "./role.ts";
import { beforeAnyCall } from "./written-calls.ts";

const EVERY_MS = 100;

/** Records a reply as the model writes it, at most ten times a second. Nothing is written once `stop` has resolved. */
export function streamReply(store: Store, partialOf: PartialReplyOf, read: number, tools: ToolSpec[]) {
  let latest: Block[] | undefined;
  let writing: Promise<void> | undefined;
  const timer = setInterval(() => {
    if (!latest || writing) return;
    const blocks = latest.map((block) =>
      block.type === "text" ? { ...block, text: beforeAnyCall(block.text, tools) } : block,
    );
    latest = undefined;
    writing = store
      .transact(async (tx) => setPartialReply(tx, await partialOf(tx.db, read, blocks)), "unsynced")
      // The whole reply is posted all the same, and its commit reports a database that is in trouble.
      .catch(() => {})
      .finally(() => {
        writing = undefined;
      });
  }, EVERY_MS);
  return {
    onBlocks(blocks: Block[]) {
      latest = blocks;
    },
    async stop() {
      clearInterval(timer);
      await writing;
    },
  };
}
