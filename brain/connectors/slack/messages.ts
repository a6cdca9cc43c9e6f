/** A thread is slack:CHANNEL/TS, after its first message. A direct chat, outside its threads, is slack:CHANNEL. */
import { z } from "zod";
import type { Incoming } from "../../triggers/triggers.ts";
import { OWN_POST, ownWords } from "../own-words.ts";

const Message = z.object({
  type: z.enum(["message", "app_mention"]),
  /** The others are edits, deletions, joins and the like. */
  subtype: z.enum(["bot_message", "file_share", "thread_broadcast"]).optional(),
  channel: z.string(),
  channel_type: z.string().optional(),
  ts: z.string(),
  thread_ts: z.string().optional(),
  user: z.string().optional(),
  bot_id: z.string().nullish(),
  text: z.string().default(""),
  files: z.array(z.unknown()).optional(),
});

export function placeOf(thread: string) {
  const [channel = "", ts] = thread.replace("slack:", "").split("/");
  return { channel, ts };
}

export function triggerOf(event: unknown, agent: { user: string; bot: string | undefined }): Incoming | undefined {
  const { data: message } = Message.safeParse(event);
  if (!message) return undefined;
  const { channel, ts, user, bot_id: bot } = message;
  const isDirect = message.channel_type === "im" || channel.startsWith("D");
  const root = message.thread_ts ?? (isDirect ? undefined : ts);
  const mention = new RegExp(`<@${agent.user}(\\|[^>]*)?>`, "g");
  const words = message.text
    .replace(mention, "")
    .replaceAll("&lt;", "<")
    .replaceAll("&gt;", ">")
    .replaceAll("&amp;", "&");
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
    veto: user === agent.user || (bot && bot === agent.bot) ? OWN_POST : undefined,
    text: `${words.trim() || "(No text.)"}${message.files?.length ? "\n(It has files, which you can't open.)" : ""}`,
  };
}
