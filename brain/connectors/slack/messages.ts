/** A thread is slack:CHANNEL/TS, after its first message. A direct chat, outside its threads, is slack:CHANNEL. */
import { z } from "zod";
import type { Incoming } from "../../triggers/triggers.ts";
import { OWN_POST, ownWords } from "../own-words.ts";
import { Contents, contentsOf, unescaped } from "./contents.ts";
import type { FilePart } from "./files.ts";
import { type Agent, type History, isAgents } from "./history.ts";

const Message = Contents.extend({
  type: z.enum(["message", "app_mention"]),
  /** Other subtypes, such as edits, deletions and joins, are ignored. */
  subtype: z.enum(["bot_message", "file_share", "me_message", "thread_broadcast"]).optional(),
  channel: z.string(),
  channel_type: z.string().optional(),
  ts: z.string(),
  thread_ts: z.string().optional(),
});

export function placeOf(thread: string) {
  const [channel = "", ts] = thread.replace("slack:", "").split("/");
  return { channel, ts };
}

export function triggerOf(event: unknown, agent: Agent, filePart: FilePart, history: History): Incoming | undefined {
  const { data: message } = Message.safeParse(event);
  if (!message) return undefined;
  const { channel, ts, user, bot_id: bot } = message;
  const isDirect = message.channel_type === "im" || channel.startsWith("D");
  const root = message.thread_ts ?? (isDirect ? undefined : ts);
  const mention = new RegExp(`<@${agent.user}(\\|[^>]*)?>`, "g");
  const { text, parts } = contentsOf(message, filePart);
  const earlier = root && root !== ts ? [history(channel, root, ts)] : [];
  return {
    // One mention comes both as a message and as an app_mention.
    id: `${channel} ${ts}`,
    kind: "message",
    thread: `slack:${channel}${root ? `/${root}` : ""}`,
    isLobby: !root,
    group: isDirect ? undefined : channel,
    sender: bot ?? user ?? "",
    isBot: Boolean(bot),
    isAddressed: isDirect || ownWords(message.text).search(mention) >= 0,
    veto: isAgents(message, agent) ? OWN_POST : undefined,
    text: unescaped(text.replace(mention, "")).trim() || "(No text.)",
    carried: [...parts, ...earlier],
  };
}
