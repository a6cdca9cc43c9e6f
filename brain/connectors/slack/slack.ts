import { LogLevel, SocketModeClient } from "@slack/socket-mode";
import { WebAPIPlatformError, WebAPIRateLimitedError, WebClient } from "@slack/web-api";
import { getGlobalDispatcher } from "undici";
import { log } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { hasProxy } from "../../../common/upstream-proxy.ts";
import { type Channel, Refusal } from "../../threads/delivery.ts";
import { type Connector, TIMEOUT_MS } from "../connector.ts";
import { fileName } from "../file-name.ts";
import type { SlackSettings } from "../settings.ts";
import { plainMessage, richMessage } from "./blocks.ts";
import { slackFiles } from "./files.ts";
import { slackHistory } from "./history.ts";
import { placeOf, triggerOf } from "./messages.ts";

const FINAL =
  /^(channel_not_found|not_in_channel|is_archived|thread_not_found|missing_scope|restricted_action\w*|msg_too_long)$/;
const REFUSED_BLOCKS = /^(invalid_blocks\w*|invalid_attachments|msg_blocks_too_long)$/;
const SKEW_MS = 60 * 60_000;
const MAX_PAGES = 10;

const quiet = () => {};
/** A silent logger. The SDK reports failures as errors anyway. */
const logger = {
  debug: quiet,
  info: quiet,
  warn: quiet,
  error: quiet,
  setLevel: quiet,
  setName: quiet,
  getLevel: () => LogLevel.ERROR,
};

export function slackConnector(settings: SlackSettings, tokens: { bot: string; app: string }): Connector {
  // By default, the SDK retries a post for half an hour without checking whether it arrived.
  const options = {
    slackApiUrl: `${settings.api_url}/`,
    timeout: TIMEOUT_MS,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
  };
  const web = new WebClient(tokens.bot, { ...options, logger });
  return {
    channel: slackChannel(web),

    async check() {
      const { user, user_id, team } = await web.auth.test();
      await new WebClient(tokens.app, { ...options, logger }).apps.connections.open();
      return `Signed in to ${team} as ${user} (${user_id}), with Socket Mode.`;
    },

    async listen(port, stop) {
      const { user_id: user = "", bot_id: bot } = await web.auth.test().catch(rethrow);
      const filePart = slackFiles(web, settings.api_url, tokens.bot);
      const history = slackHistory(web, { user, bot }, filePart);
      const socket = new SocketModeClient({
        appToken: tokens.app,
        clientOptions: { ...options },
        // The SDK's own dispatcher ignores the proxy.
        dispatcher: hasProxy(process.env) ? getGlobalDispatcher() : undefined,
        autoReconnectEnabled: false,
        logger,
      });
      socket.on("slack_event", async ({ ack, body }: { ack(): Promise<void>; body?: { event?: unknown } }) => {
        try {
          const trigger = triggerOf(body?.event, { user, bot }, filePart, history);
          if (trigger) await port.receive(trigger);
          await ack();
        } catch (error) {
          log.warn("A Slack event is left for Slack to send again", { cause: messageOf(error) });
        }
      });
      const ended = new Promise((resolve) => socket.once("disconnected", resolve));
      stop.throwIfAborted();
      stop.addEventListener("abort", () => void socket.disconnect());
      const impatience = setTimeout(() => void socket.disconnect(), TIMEOUT_MS);
      await socket
        .start()
        .catch((error) => rethrow(error ?? new Error("Slack closed the socket.")))
        .finally(() => clearTimeout(impatience));
      await port.ready();
      await ended;
    },
  };
}

function rethrow(error: unknown): never {
  if (error instanceof WebAPIRateLimitedError)
    throw new Refusal("Slack's rate limit is reached.", error.retryAfter * 1000 || 1000);
  if (error instanceof WebAPIPlatformError && FINAL.test(error.data.error))
    throw new Refusal(`Slack answered ${error.data.error}.`);
  throw error;
}

function slackChannel(web: WebClient): Channel {
  return {
    gapMs: 1000,
    async send({ thread, text, key, isFile }) {
      const { channel, ts } = placeOf(thread);
      if (isFile) {
        const file = { channel_id: channel, content: text, filename: fileName(key), title: "Detail" };
        await web.files.uploadV2(ts ? { ...file, thread_ts: ts } : file).catch(rethrow);
        return;
      }
      const metadata = { event_type: "farhand_post", event_payload: { key } };
      // Slack would fetch a link to show it, and a link can carry what the model has read.
      const message = { channel, thread_ts: ts, metadata, unfurl_links: false, unfurl_media: false };
      await web.chat
        .postMessage({ ...message, ...richMessage(text) })
        .catch((error) => {
          if (!(error instanceof WebAPIPlatformError && REFUSED_BLOCKS.test(error.data.error))) throw error;
          return web.chat.postMessage({ ...message, ...plainMessage(text) });
        })
        .catch(rethrow);
    },
    async wasSent({ thread, key, createdAt }) {
      const { channel, ts } = placeOf(thread);
      const query = { channel, oldest: String((createdAt - SKEW_MS) / 1000), include_all_metadata: true, limit: 200 };
      let cursor: string | undefined;
      for (let page = 0; page < MAX_PAGES && (page === 0 || cursor); page++) {
        const asking = ts
          ? web.conversations.replies({ ...query, ts, cursor })
          : web.conversations.history({ ...query, cursor });
        const { messages = [], response_metadata } = await asking.catch(rethrow);
        for (const { metadata, files } of messages) {
          if (JSON.stringify(metadata ?? "").includes(key) || files?.some(({ name }) => name === fileName(key)))
            return true;
        }
        cursor = response_metadata?.next_cursor;
      }
      return false;
    },
  };
}
