/** The source that is always there: the CLI and the API, used by the owner or with an outsider's token. */

import { randomUUID } from "node:crypto";
import { DIRECT_SOURCE, MAIN_THREAD } from "../threads/threads.ts";
import { threadIdFor } from "../threads/token-threads.ts";
import { OWNERS_RULES } from "../triggers/gate.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";

export const DIRECT: Source = { name: DIRECT_SOURCE, style: "direct", rules: OWNERS_RULES };

export function directMessage(thread: string, text: string): Incoming {
  const isLobby = thread === MAIN_THREAD;
  return { id: randomUUID(), kind: "message", sender: "owner", isAddressed: true, thread, text, isLobby };
}

export const FROM_OUTSIDERS: Source = {
  name: DIRECT_SOURCE,
  style: "token",
  rules: { ...OWNERS_RULES, owners: [], allow: ["*"] },
};

/** Each token is a group of its own, and so has its own Router. */
export function outsidersMessage(outsider: string, thread: string, text: string): Incoming {
  return { ...directMessage(thread, text), sender: outsider, group: outsider, thread: threadIdFor(outsider, thread) };
}
