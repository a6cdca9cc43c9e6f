import { setTimeout as sleep } from "node:timers/promises";
import lark from "@larksuiteoapi/node-sdk";
import { z } from "zod";
import { proxyAgentFor } from "../../../common/proxy-agent.ts";
import { type Channel, Refusal } from "../../threads/delivery.ts";
import { type Connector, TIMEOUT_MS } from "../connector.ts";
import { fileName } from "../file-name.ts";
import { forFeishu } from "../markup.ts";
import type { FeishuSettings } from "../settings.ts";
import { placeOf, textIn, triggerOf } from "./messages.ts";

const THROTTLED = [230020, 99991400];
/** Feishu drops a second message with the same uuid for an hour. */
const DEDUPLICATED_MS = 55 * 60_000;
const MAX_PAGES = 10;

const quiet = () => {};
/** The SDK would log a failed request whole, with the app's secret. Failures come as errors too. */
const logger = { trace: quiet, debug: quiet, info: quiet, warn: quiet, error: quiet };

const Answer = z.object({ code: z.number().optional(), msg: z.string().optional() });
const Thrown = z.object({ response: z.object({ status: z.number(), data: z.unknown() }) });
const BotInfo = z.object({ bot: z.object({ open_id: z.string(), app_name: z.string().optional() }) });

/** A failure may come under HTTP 200, and then the SDK doesn't throw. */
async function ask<Result>(asking: Promise<Result>): Promise<Result> {
  const result = await asking.catch((error) => {
    const { response } = Thrown.safeParse(error).data ?? {};
    if (response) requireSuccess(response.data, response.status);
    throw error;
  });
  requireSuccess(result, 200);
  return result;
}

function requireSuccess(body: unknown, status: number): void {
  const { code = 0, msg = "" } = Answer.safeParse(body).data ?? {};
  const cause = `Feishu answered ${code || status}: ${msg}`;
  if (status === 429 || THROTTLED.includes(code)) throw new Refusal(cause, 5000);
  // These are about the message, the chat or the app's permissions. Others, such as a stale token, may pass.
  if (status < 500 && (Math.floor(code / 10_000) === 23 || code === 99991672) && code !== 230049)
    throw new Refusal(cause);
  if (code !== 0) throw new Error(cause);
}

export function feishuConnector(settings: FeishuSettings, appSecret: string): Connector {
  const agent = proxyAgentFor(settings.api_url);
  // The SDK's own use of the proxy leaves out its socket, and would take in loopback.
  const transport = { timeout: TIMEOUT_MS, proxy: false, httpAgent: agent, httpsAgent: agent };
  Object.assign(lark.defaultHttpInstance.defaults, transport);
  const app = { appId: settings.app_id, appSecret, domain: settings.api_url, logger, agent };
  const client = new lark.Client(app);
  const whoAmI = async () =>
    BotInfo.parse(await ask(client.request({ method: "GET", url: "/open-apis/bot/v3/info" }))).bot;
  return {
    channel: feishuChannel(client),

    async check() {
      const { app_name, open_id } = await whoAmI();
      return `Signed in as ${app_name} (${open_id}).`;
    },

    async listen(port, signal) {
      const { open_id: agent } = await whoAmI();
      // Feishu is answered when this resolves, and sends the event again if it throws.
      const eventDispatcher = new lark.EventDispatcher({ logger }).register({
        "im.message.receive_v1": async (event) => {
          const trigger = triggerOf(event, agent);
          if (trigger) await port.receive(trigger);
        },
      });
      signal.throwIfAborted();
      await new Promise<void>((resolve, reject) => {
        const socket = new lark.WSClient({
          ...{
            ...app,
            autoReconnect: false,
            handshakeTimeoutMs: TIMEOUT_MS,
            wsConfig: { pingTimeout: TIMEOUT_MS / 1000 },
          },
          onError: reject,
          onReady: () => watch(socket).then(resolve, reject),
        });
        signal.addEventListener("abort", () => socket.close({ force: true }));
        socket.start({ eventDispatcher }).catch(reject);
      });

      /** The SDK says nothing when a connection that it isn't to renew ends. */
      async function watch(socket: lark.WSClient): Promise<void> {
        await port.ready();
        while (socket.getConnectionStatus().state === "connected") await sleep(1000, undefined, { signal });
      }
    },
  };
}

function feishuChannel(client: lark.Client): Channel {
  const { message: messages, file: files } = client.im;
  async function upload(key: string, text: string) {
    const data = { file_type: "stream", file_name: fileName(key), file: Buffer.from(text) } as const;
    const { file_key } = (await ask(files.create({ data }))) ?? {};
    if (!file_key) throw new Error("Feishu took no file.");
    return { file_key };
  }
  return {
    gapMs: 250,
    async send({ thread, text, key, isFile }) {
      const { chat, root } = placeOf(thread);
      const content = JSON.stringify(isFile ? await upload(key, text) : { text: forFeishu(text) });
      const data = { content, msg_type: isFile ? "file" : "text", uuid: key };
      if (root) await ask(messages.reply({ path: { message_id: root }, data }));
      else await ask(messages.create({ params: { receive_id_type: "chat_id" }, data: { ...data, receive_id: chat } }));
    },
    async wasSent({ thread, text, key, createdAt }) {
      if (Date.now() - createdAt < DEDUPLICATED_MS) return false;
      const query = {
        container_id_type: "chat",
        container_id: placeOf(thread).chat,
        start_time: String(Math.floor(createdAt / 1000)),
        page_size: 50,
      };
      let token: string | undefined;
      for (let page = 0; page < MAX_PAGES && (page === 0 || token); page++) {
        const {
          items = [],
          page_token,
          has_more,
        } = (await ask(messages.list({ params: { ...query, page_token: token } }))).data ?? {};
        const own = items.flatMap(({ sender, body }) => (sender?.sender_type === "app" && body ? body.content : []));
        if (own.some((content) => content.includes(fileName(key)) || textIn(content) === forFeishu(text))) return true;
        token = has_more ? page_token : undefined;
      }
      return false;
    },
  };
}
