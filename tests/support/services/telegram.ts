/** A Bot API that keeps each update until a poll confirms it, holds a poll open, and takes uploads, as Telegram's does. */
import { EventEmitter, once } from "node:events";
import { until } from "../programs.ts";
import { startHost } from "../test-host.ts";

export const TELEGRAM_ENV = { TELEGRAM_BOT_TOKEN: "7000:secret-part" };
export const [BOT, OLIVE, STRANGER] = [7000, 11, 66];

export async function startTelegram(settings = "") {
  const news = new EventEmitter();
  let lastMessage = 0;
  const telegram = {
    lastUpdate: 500,
    waiting: [],
    /** The bytes of each file, by its id. */
    files: {},
    /** What the bot has posted, with its method. */
    posts: [],
    /** May return the status and body of a refusal. */
    refuse: (_method, _args) => undefined,
    /** Queues a message from an account, in its private chat. */
    queue(account, fields) {
      const message = { message_id: ++lastMessage, from: { id: account }, chat: { id: account, type: "private" } };
      telegram.waiting.push({ update_id: ++telegram.lastUpdate, message: { ...message, ...fields } });
      news.emit("update");
    },
    /** Resolves once the bot has confirmed the message. */
    async say(account, fields) {
      telegram.queue(account, typeof fields === "string" ? { text: fields } : fields);
      await until(() => telegram.waiting.length === 0);
    },
  };

  const methods = {
    getMe: () => ({ id: BOT, is_bot: true, username: "olives_bot" }),
    getFile: ({ file_id }) => ({ file_id, file_path: `documents/${file_id}` }),
    async getUpdates({ offset = 0, timeout }) {
      telegram.waiting = telegram.waiting.filter(({ update_id }) => update_id >= offset);
      // A short hold stands for the whole timeout.
      if (timeout && telegram.waiting.length === 0)
        await once(news, "update", { signal: AbortSignal.timeout(300) }).catch(() => {});
      return telegram.waiting.filter(({ update_id }) => update_id >= offset).slice(0, 100);
    },
  };

  async function answer({ url, headers, body }, response) {
    const [, isFile, token, method] = /^(\/file)?\/bot([^/]+)\/(.*)/.exec(url);
    const fail = (status, more) => response.writeHead(status).end(JSON.stringify({ ok: false, ...more }));
    if (token !== TELEGRAM_ENV.TELEGRAM_BOT_TOKEN) return fail(401, { description: "Unauthorized" });
    if (isFile) {
      const bytes = telegram.files[method.replace("documents/", "")];
      return bytes ? response.end(bytes) : fail(404, { description: "Not Found" });
    }
    const content = new Response(body, { headers: { "content-type": headers["content-type"] } });
    const isJson = headers["content-type"] === "application/json";
    const args = isJson ? await content.json() : Object.fromEntries(await content.formData());
    const refusal = telegram.refuse(method, args);
    if (refusal) return fail(...refusal);
    if (method.startsWith("send")) telegram.posts.push({ method, ...args });
    const result = method in methods ? await methods[method](args) : { message_id: ++lastMessage };
    response.end(JSON.stringify({ ok: true, result }));
  }

  const { port } = await startHost(answer, { tls: false });
  return Object.assign(telegram, { toml: `[sources.telegram]\napi_url = "http://127.0.0.1:${port}"\n${settings}\n` });
}
