import { setTimeout as sleep } from "node:timers/promises";
import lark from "@larksuiteoapi/node-sdk";
import { z } from "zod";
import { proxyAgentFor } from "../../../common/proxy-agent.ts";
import { type Connector, TIMEOUT_MS } from "../connector.ts";
import type { FeishuSettings } from "../settings.ts";
import { feishuChannel } from "./channel.ts";
import { ask } from "./client.ts";
import { triggerOf } from "./messages.ts";

const quiet = () => {};
/**
 * A silent logger. The SDK would log a whole failed request, with the app's secret. It reports failures as errors
 * anyway.
 */
const logger = { trace: quiet, debug: quiet, info: quiet, warn: quiet, error: quiet };

const BotInfo = z.object({ bot: z.object({ open_id: z.string(), app_name: z.string().optional() }) });

export function feishuConnector(settings: FeishuSettings, appSecret: string): Connector {
  const agent = proxyAgentFor(settings.api_url);
  // The SDK's own proxy support skips its WebSocket, and would send loopback requests through the proxy.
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
          const trigger = triggerOf(event, { client, openId: agent, appId: settings.app_id });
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

      /**
       * Polls the connection's state. With reconnecting turned off, the SDK doesn't report that a connection has ended.
       */
      async function watch(socket: lark.WSClient): Promise<void> {
        await port.ready();
        while (socket.getConnectionStatus().state === "connected") await sleep(1000, undefined, { signal });
      }
    },
  };
}
