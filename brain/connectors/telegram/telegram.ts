import { z } from "zod";
import type { Connector } from "../connector.ts";
import type { TelegramSettings } from "../settings.ts";
import { botApi } from "./bot-api.ts";
import { telegramChannel } from "./channel.ts";
import { poll } from "./polling.ts";

export function telegramConnector(settings: TelegramSettings, token: string): Connector {
  const api = botApi(settings.api_url, token);
  const botName = async () => z.object({ username: z.string() }).parse(await api.call("getMe")).username;
  return {
    channel: telegramChannel(api),
    takesAlerts: settings.alerts,
    check: async () => `Signed in as @${await botName()}.`,
    listen: (port, stop) => poll(api, port, stop),
    pairingLink: async (code) => `https://t.me/${encodeURIComponent(await botName())}?start=${code}`,
  };
}
