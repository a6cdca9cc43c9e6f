/** A thread is feishu:CHAT/MESSAGE, after its first message. A direct chat is feishu:CHAT. */
import { z } from "zod";
import type { Incoming } from "../../triggers/triggers.ts";
import { OWN_POST, ownWords } from "../own-words.ts";

const Id = z.object({ open_id: z.string().nullish() }).nullish();

const Event = z.object({
  sender: z.object({ sender_id: Id, sender_type: z.string() }),
  message: z.object({
    message_id: z.string(),
    root_id: z.string().nullish(),
    chat_id: z.string(),
    chat_type: z.string(),
    message_type: z.string(),
    content: z.string(),
    mentions: z.array(z.object({ key: z.string(), id: Id, name: z.string().default("") })).nullish(),
  }),
});

const Piece = z.object({
  tag: z.string(),
  text: z.string().optional(),
  href: z.string().optional(),
  user_id: z.string().optional(),
});
const Content = z.object({
  text: z.string().optional(),
  title: z.string().optional(),
  content: z.array(z.array(Piece)).optional(),
});

export function placeOf(thread: string) {
  const [chat = "", root] = thread.replace("feishu:", "").split("/");
  return { chat, root };
}

/** Of a plain or a rich message. Mentions are still placeholders. */
export function textIn(content: string): string {
  try {
    const { text, title, content: lines = [] } = Content.parse(JSON.parse(content));
    const spell = ({ tag, text = "", href, user_id }: z.infer<typeof Piece>) =>
      tag === "code_block" ? `\n\`\`\`\n${text}\n\`\`\`\n` : (user_id ?? (href ? `${text} (${href})` : text));
    return text ?? [title, ...lines.map((line) => line.map(spell).join(""))].filter(Boolean).join("\n");
  } catch {
    return "";
  }
}

export function triggerOf(event: unknown, agent: string): Incoming | undefined {
  const { data } = Event.safeParse(event);
  if (!data) return undefined;
  const { message_id: id, root_id: root, chat_id: chat, content, message_type: type } = data.message;
  const mentions = data.message.mentions ?? [];
  const sender = data.sender.sender_id?.open_id ?? "";
  const isDirect = data.message.chat_type === "p2p";
  const raw = textIn(content);
  const placeholders = /@_user_\d+/g;
  const isAgent = (key: string) => mentions.some((mention) => mention.key === key && mention.id?.open_id === agent);
  const words = raw.replace(placeholders, (key) =>
    isAgent(key) ? "" : `@${mentions.find((one) => one.key === key)?.name ?? ""}`,
  );
  return {
    ...{ id, kind: "message", sender },
    thread: isDirect ? `feishu:${chat}` : `feishu:${chat}/${root || id}`,
    isLobby: isDirect,
    group: isDirect ? undefined : chat,
    isBot: data.sender.sender_type !== "user",
    isAddressed: isDirect || (ownWords(raw).match(placeholders) ?? []).some(isAgent),
    veto: sender === agent ? OWN_POST : undefined,
    text: words.trim() || `(A message of type ${type}, with no text that you can read.)`,
  };
}
