/**
 * Saves a reply while the model writes it, for clients that are watching. Nothing is written once `stop` has resolved.
 */
import type { PartialStep } from "../../common/api/review-views.ts";
import type { Block, ToolSpec } from "../models/model.ts";
import { SUBJECTS } from "../sessions/story.ts";
import type { Store } from "../store/store.ts";
import { isWatched, setPartialStep } from "../tasks/partial-steps.ts";
import { setPartialReply } from "../threads/partial-replies.ts";
import type { PartialReplyOf } from "./role.ts";
import { beforeAnyCall } from "./written-calls.ts";

const EVERY_MS = 100;
const MAX_STEP_TEXT_LENGTH = 20_000;
const MAX_STEP_CALLS = 10;

/** Calls `write` with the latest blocks while `isWanted`. Calls come at most ten times a second, and never overlap. */
function throttled(tools: ToolSpec[], write: (blocks: Block[]) => Promise<unknown>, isWanted = () => true) {
  let latest: Block[] | undefined;
  let writing: Promise<unknown> | undefined;
  const timer = setInterval(() => {
    if (!latest || writing || !isWanted()) return;
    const blocks = latest.map((block) =>
      block.type === "text" ? { ...block, text: beforeAnyCall(block.text, tools) } : block,
    );
    latest = undefined;
    writing = write(blocks)
      // Safe to ignore: the whole reply is still committed, and that commit reports any database problem.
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

/** Streams a reply that will be posted in a thread. */
export const streamReply = (store: Store, partialOf: PartialReplyOf, read: number, tools: ToolSpec[]) =>
  throttled(tools, (blocks) =>
    store.transact(async (tx) => setPartialReply(tx, await partialOf(tx.db, read, blocks)), "unsynced"),
  );

/** Streams a task's step. It runs no SQL statement unless someone is watching the task. */
export function streamStep(store: Store, taskId: string, after: number, tools: ToolSpec[]) {
  let isWritten = false;
  async function write(blocks: Block[]) {
    isWritten = true;
    await setPartialStep(store, taskId, stepOf(after, blocks));
  }
  const { onBlocks, stop } = throttled(tools, write, () => isWatched(store, taskId));
  return {
    onBlocks,
    async stop() {
      await stop();
      // If this fails, the row that is left behind goes stale by itself.
      if (isWritten) await setPartialStep(store, taskId, undefined).catch(() => {});
    },
  };
}

function stepOf(after: number, blocks: Block[]): PartialStep {
  const text = blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
  const calls = blocks.filter((block) => block.type === "call").slice(-MAX_STEP_CALLS);
  return {
    after,
    text: text.slice(-MAX_STEP_TEXT_LENGTH).trim(),
    calls: calls.map(({ name, arguments: all }) => {
      const args = all.slice(0, MAX_STEP_TEXT_LENGTH);
      const subject = SUBJECTS.map((field) => stringSoFar(args, field)).find(Boolean) ?? "";
      return { tool: (name === "use" && stringSoFar(args, "tool")) || name, subject };
    }),
  };
}

/** The value of a string field in JSON that may break off anywhere, up to its last whole character. */
export function stringSoFar(json: string, field: string): string {
  const pattern = String.raw`[{,]\s*"${field}"\s*:\s*"((?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*)`;
  return JSON.parse(`"${new RegExp(pattern).exec(json)?.[1] ?? ""}"`);
}
