import type lark from "@larksuiteoapi/node-sdk";
import { type Channel, type Post, Refusal } from "../../threads/delivery.ts";
import { fileName } from "../file-name.ts";
import { ask } from "./client.ts";
import { contentsOf } from "./contents.ts";
import { placeOf } from "./messages.ts";
import { messageOf, type Outgoing, plainMessage } from "./post.ts";

/** Feishu drops a second message with the same uuid for an hour. */
const DEDUPLICATED_MS = 55 * 60_000;
const MAX_PAGES = 10;
/** Matches Feishu's errors for content that is invalid or too long. */
const REFUSED_CONTENT = /^Feishu answered (230001|230025|230099)\b/;

export function feishuChannel(client: lark.Client): Channel {
  const { message: messages, file: files } = client.im;

  async function upload({ key, text }: Post): Promise<Outgoing> {
    const data = { file_type: "stream", file_name: fileName(key), file: Buffer.from(text) } as const;
    const { file_key } = (await ask(files.create({ data }))) ?? {};
    if (!file_key) throw new Error("Feishu took no file.");
    return { msg_type: "file", content: JSON.stringify({ file_key }) };
  }

  async function send({ thread, key }: Post, message: Outgoing): Promise<void> {
    const { chat, root } = placeOf(thread);
    const data = { ...message, uuid: key };
    if (root) await ask(messages.reply({ path: { message_id: root }, data }));
    else await ask(messages.create({ params: { receive_id_type: "chat_id" }, data: { ...data, receive_id: chat } }));
  }

  /** Yields the chat's messages since the post was made. Then yields its topic's, which the chat's list leaves out. */
  async function* messagesNear({ thread, createdAt }: Post) {
    const { chat, root } = placeOf(thread);
    yield* pagesOf({ container_id_type: "chat", container_id: chat, start_time: String(Math.floor(createdAt / 1000)) });
    const topic = root && (await ask(messages.get({ path: { message_id: root } }))).data?.items?.[0]?.thread_id;
    if (topic) yield* pagesOf({ container_id_type: "thread", container_id: topic, sort_type: "ByCreateTimeDesc" });
  }

  async function* pagesOf(query: NonNullable<Parameters<typeof messages.list>[0]>["params"]) {
    let token: string | undefined;
    for (let page = 0; page < MAX_PAGES && (page === 0 || token); page++) {
      const { data } = await ask(messages.list({ params: { ...query, page_size: 50, page_token: token } }));
      yield* data?.items ?? [];
      token = data?.has_more ? data.page_token : undefined;
    }
  }

  return {
    gapMs: 250,
    async send(post) {
      const message = post.isFile ? await upload(post) : messageOf(post.text);
      await send(post, message).catch((error) => {
        // Feishu refuses a whole message for one link that it takes for invalid.
        if (message.msg_type !== "post" || !(error instanceof Refusal && REFUSED_CONTENT.test(error.message)))
          throw error;
        return send(post, plainMessage(post.text));
      });
    },
    async wasSent(post) {
      if (Date.now() - post.createdAt < DEDUPLICATED_MS) return false;
      const { root } = placeOf(post.thread);
      const gists = post.isFile
        ? []
        : [messageOf(post.text), plainMessage(post.text)].map(({ content }) => gistOf(content));
      for await (const { sender, body, root_id, create_time } of messagesNear(post)) {
        const isEarlier = Number(create_time) < post.createdAt - 1000;
        if (sender?.sender_type !== "app" || !body || isEarlier || (root && root_id !== root)) continue;
        if (body.content.includes(fileName(post.key)) || gists.includes(gistOf(body.content))) return true;
      }
      return false;
    },
  };
}

/**
 * Normalises a message for comparison. Feishu lists it in a different shape than it was sent in, with different
 * spacing, and with URLs turned into links.
 */
function gistOf(content: string): string {
  const { text } = contentsOf("post", content);
  return text.replace(/\[([^[\]]+)\]\((?:https?:\/\/|mailto:)?\1\)/g, "$1").replace(/[\s\u200b]/g, "");
}
