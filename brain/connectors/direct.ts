/** The source that is always there: the owner, through the CLI or the API. */
import { randomUUID } from "node:crypto";
import { DIRECT_SOURCE, MAIN_THREAD } from "../threads/threads.ts";
import { OWNERS_RULES } from "../triggers/gate.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";

export const DIRECT: Source = { name: DIRECT_SOURCE, style: "direct", rules: OWNERS_RULES };

export function directMessage(thread: string, text: string): Incoming {
  const isLobby = thread === MAIN_THREAD;
  return { id: randomUUID(), kind: "message", sender: "owner", isAddressed: true, thread, text, isLobby };
}
