/** Posts to a Telegram chat. */
import type { Channel, PostedFile } from "../../threads/delivery.ts";
import { fileName } from "../file-name.ts";
import { BadRequest, type BotApi } from "./bot-api.ts";
import { type Formatted, formatted, unformatted } from "./entities.ts";

/** Generous, because a file may be 25 MiB and the brain's connection may be slow. */
const UPLOAD_MS = 5 * 60_000;
const PICTURE = /\.(png|jpe?g)$/i;

export function telegramChannel(api: BotApi): Channel {
  function say(chat: string, { text, entities }: Formatted) {
    // Telegram would fetch a link to show it, and a link can carry what the model has read.
    return api.call("sendMessage", { chat_id: chat, text, entities, link_preview_options: { is_disabled: true } });
  }

  function upload(chat: string, kind: "photo" | "document", { name, bytes }: PostedFile, caption = unformatted("")) {
    const form = new FormData();
    form.set("chat_id", chat);
    form.set("caption", caption.text);
    form.set("caption_entities", JSON.stringify(caption.entities));
    form.set(kind, new Blob([Buffer.from(bytes)]), name);
    return api.call(kind === "photo" ? "sendPhoto" : "sendDocument", form, AbortSignal.timeout(UPLOAD_MS));
  }

  return {
    gapMs: 1000,
    async send({ thread, text, key, isFile, readFile }) {
      const chat = thread.replace("telegram:", "");
      if (isFile) return void (await upload(chat, "document", { name: fileName(key), bytes: Buffer.from(text) }));
      const [file, message] = [await readFile?.(), formatted(text)];
      // Telegram refuses a picture that is very large or very narrow, an empty file, and a link to localhost.
      await firstAccepted([
        ...(file && PICTURE.test(file.name) ? [() => upload(chat, "photo", file, message)] : []),
        ...(file ? [() => upload(chat, "document", file, message)] : []),
        () => say(chat, message),
        () => say(chat, unformatted(text)),
      ]);
    },
    // A bot can't read a chat's history.
    wasSent: async () => false,
  };
}

async function firstAccepted(ways: (() => Promise<unknown>)[]): Promise<void> {
  for (const way of ways) {
    try {
      return void (await way());
    } catch (error) {
      if (!(error instanceof BadRequest) || way === ways.at(-1)) throw error;
    }
  }
}
