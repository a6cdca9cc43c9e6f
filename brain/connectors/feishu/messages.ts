/** A thread is feishu:CHAT/MESSAGE, after its first message. A direct chat is feishu:CHAT. */
import { z } from "zod";
import type { Carried } from "../../triggers/carried.ts";
import type { Incoming } from "../../triggers/triggers.ts";
import { OWN_POST, ownWords } from "../own-words.ts";
import { type App, forwardedIn, partsOf, repliedTo, withNames } from "./carried.ts";
import { contentsOf } from "./contents.ts";

const Id = z.object({ open_id: z.string().nullish() }).nullish();

const Event = z.object({
  sender: z.object({ sender_id: Id, sender_type: z.string() }),
  message: z.object({
    message_id: z.string(),
    root_id: z.string().nullish(),
    parent_id: z.string().nullish(),
    chat_id: z.string(),
    chat_type: z.string(),
    message_type: z.string(),
    content: z.string(),
    mentions: z.array(z.object({ key: z.string(), id: Id, name: z.string().default("") })).nullish(),
  }),
});

export function placeOf(thread: string) {
  const [chat = "", root] = thread.replace("feishu:", "").split("/");
  return { chat, root };
}

export function triggerOf(event: unknown, app: App): Incoming | undefined {
  const { data } = Event.safeParse(event);
  if (!data) return undefined;
  const { message_id: id, root_id: root, parent_id: parent, chat_id: chat, content, message_type: type } = data.message;
  const mentions = data.message.mentions ?? [];
  const sender = data.sender.sender_id?.open_id ?? "";
  const isDirect = data.message.chat_type === "p2p";
  const contents = contentsOf(type, content);
  const isForwarded = type === "merge_forward";
  const raw = isForwarded || contents.isShared ? "" : contents.text;
  const agentsKeys = mentions.filter((mention) => mention.id?.open_id === app.openId).map(({ key }) => key);
  const named = mentions.map((mention) => (agentsKeys.includes(mention.key) ? { ...mention, name: "" } : mention));

  const carried: Carried[] = isForwarded ? [forwardedIn(app, id)] : partsOf(app, id, sender, contents);
  if (contents.isShared && contents.text)
    carried.push({
      kind: "quote",
      heading: `A card of type ${type}`,
      sender: "",
      text: withNames(contents.text, mentions),
    });
  // Every message of a topic names the first as its parent.
  if (parent) carried.push(repliedTo(app, parent, { isOpening: !isDirect && parent === root }));
  // A bot's card can mention the agent too.
  const said = ownWords(isForwarded ? "" : contents.text).match(/@_user_\d+/g) ?? [];
  return {
    ...{ id, kind: "message", sender, carried },
    thread: isDirect ? `feishu:${chat}` : `feishu:${chat}/${root || id}`,
    isLobby: isDirect,
    group: isDirect ? undefined : chat,
    isBot: data.sender.sender_type !== "user",
    isAddressed: isDirect || said.some((key) => agentsKeys.includes(key)),
    veto: sender === app.openId ? OWN_POST : undefined,
    text: withNames(raw, named).trim() || "(No text.)",
  };
}
