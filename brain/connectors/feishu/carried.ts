/** What a message carries: its files, the message that it replies to, and the messages that it forwards. */
import { addAbortSignal } from "node:stream";
import type lark from "@larksuiteoapi/node-sdk";
import { type Lookup, type Part, unreadable } from "../../triggers/carried.ts";
import { ask } from "./client.ts";
import { type Contents, contentsOf } from "./contents.ts";

const MAX_FORWARDED = 200;
/** Keys are checked against this, because they become part of a request's path. */
const KEY = /^[\w-]+$/;

export interface App {
  client: lark.Client;
  openId: string;
  appId: string;
}

export const withNames = (text: string, mentions: { key: string; name: string }[] = []) =>
  text.replace(/@_user_\d+/g, (key) => {
    const name = mentions.find((mention) => mention.key === key)?.name;
    return name ? `@${name}` : "";
  });

export function partsOf({ client }: App, message: string, sender: string, { resources, missed }: Contents): Part[] {
  const files = resources.map(({ key, type, name }, index): Part => {
    async function open(signal: AbortSignal) {
      if (!KEY.test(key)) throw new Error("Its key is malformed.");
      const path = { message_id: message, file_key: key };
      const answer = await client.im.messageResource.get({ path, params: { type } }).catch((error) => {
        // The error's body is a stream too, and would hold its connection open.
        error.response?.data?.destroy?.();
        throw error.response ? new Error(`Feishu answered ${error.response.status}.`) : error;
      });
      return addAbortSignal(signal, answer.getReadableStream());
    }
    return { kind: "file", name: name ?? `image${index + 1}`, sender, open };
  });
  return [...files, ...missed];
}

/** Fetches a message. If it forwards other messages, they follow it in the list. */
async function itemsOf({ client }: App, id: string) {
  const { items = [] } = (await ask(client.im.message.get({ path: { message_id: id } }))).data ?? {};
  return items;
}
type Item = Awaited<ReturnType<typeof itemsOf>>[number];

const contentsOfItem = ({ msg_type: type = "", body }: Item) => contentsOf(type, body?.content ?? "");

function forwardedParts(all: Item[]): Part[] {
  const items = all.filter(({ msg_type: type }) => type !== "merge_forward");
  const parts: Part[] = [];
  const lines = items.slice(0, MAX_FORWARDED).map((item) => {
    const { text, resources, missed } = contentsOfItem(item);
    const why = "Feishu gives apps no files of a forwarded chat.";
    parts.push(...missed, ...resources.map(({ name }) => unreadable(name ? JSON.stringify(name) : "an image", why)));
    return `${item.sender?.id}: ${withNames(text, item.mentions) || `[${item.msg_type}]`}`;
  });
  if (items.length > MAX_FORWARDED) lines.push(`[${items.length - MAX_FORWARDED} more messages are left out]`);
  return [{ kind: "quote", heading: "A forwarded chat", sender: "", text: lines.join("\n") }, ...parts];
}

const lookup = (what: string, load: Lookup["load"]): Lookup => ({
  kind: "lookup",
  what,
  load: (isNewThread) => load(isNewThread).catch((error) => [unreadable(what, error)]),
});

export const forwardedIn = (app: App, id: string) =>
  lookup("the chat that it forwards", async () => forwardedParts(await itemsOf(app, id)));

/** The message that opens a thread is read only once. */
export const repliedTo = (app: App, id: string, { isOpening }: { isOpening: boolean }) =>
  lookup("the message that it replies to", async (isNewThread) => {
    if (isOpening && !isNewThread) return [];
    const items = await itemsOf(app, id);
    const item = items.find(({ message_id }) => message_id === id);
    if (!item || item.deleted) throw new Error("It was deleted.");
    if (item.msg_type === "merge_forward") return forwardedParts(items);
    const contents = contentsOfItem(item);
    const sender = item.sender?.id ?? "";
    const text = withNames(contents.text, item.mentions) || `[${item.msg_type}]`;
    if (sender === app.appId)
      return [{ kind: "quote", heading: "It replies to your post", sender, isAgents: true, text }];
    const heading = `It replies to this, by ${sender}`;
    const quote: Part = { kind: "quote", heading, sender: contents.isShared ? "" : sender, text };
    return [quote, ...partsOf(app, id, sender, contents)];
  });
