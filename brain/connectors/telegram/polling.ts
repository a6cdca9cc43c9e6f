/** Takes a bot's messages in by long polling. Telegram repeats an update until a later poll asks for those after it. */
import { z } from "zod";
import { childController } from "../../../common/abort.ts";
import { log } from "../../../common/log.ts";
import { sleepUnless } from "../../../common/time.ts";
import { type Port, TIMEOUT_MS } from "../connector.ts";
import type { BotApi } from "./bot-api.ts";
import { contentsOf, Message } from "./contents.ts";

const POLL_SECONDS = 25;
/** An album's files arrive one by one, as messages of their own. */
const ALBUM_WAIT_MS = 1000;
/** The shortest time between empty polls, in case a server answers at once instead of waiting. */
const LEAST_POLL_MS = 250;
/** What Telegram sends when someone opens the bot's link, with the link's code if it has one. */
const START = /^\/start(?: +(\S+))?$/;

const Updates = z.array(z.object({ update_id: z.number(), message: z.unknown().optional() }));
type Updates = z.infer<typeof Updates>;

export async function poll(api: BotApi, port: Port, stop: AbortSignal): Promise<void> {
  async function fetchUpdates(offset: number | undefined, timeout: number): Promise<Updates> {
    const over = childController(stop);
    const late = setTimeout(() => over.abort(new Error("it didn't answer in time")), timeout * 1000 + TIMEOUT_MS);
    try {
      return Updates.parse(
        await api.call("getUpdates", { offset, timeout, allowed_updates: ["message"] }, over.signal),
      );
    } finally {
      clearTimeout(late);
      over.abort();
    }
  }

  let offset: number | undefined;
  for (let isFirst = true; !stop.aborted; isFirst = false) {
    const began = Date.now();
    let updates = await fetchUpdates(offset, POLL_SECONDS);
    if (isFirst) await port.ready();
    // Wait only for albums that have already begun, so a stranger who keeps sending albums can't delay others for long.
    const begun = new Set(messagesIn(updates).flatMap(({ media_group_id }) => media_group_id ?? []));
    const filesSoFar = () => messagesIn(updates).filter(({ media_group_id = "" }) => begun.has(media_group_id)).length;
    for (let count = 0; filesSoFar() > count; ) {
      count = filesSoFar();
      await sleepUnless(stop, ALBUM_WAIT_MS);
      const more = await fetchUpdates(offset, 0);
      updates = [...updates, ...more.filter(({ update_id }) => updates.every((seen) => seen.update_id !== update_id))];
    }
    for (const album of albumsOf(messagesIn(updates))) await take(album, api, port);
    // After a quiet week Telegram numbers its updates anew, so an old offset could skip some.
    const last = updates.at(-1);
    offset = last && last.update_id + 1;
    if (!last) await sleepUnless(stop, Math.max(0, began + LEAST_POLL_MS - Date.now()));
  }
}

function messagesIn(updates: Updates): Message[] {
  return updates.flatMap(({ update_id, message }) => {
    const { data } = Message.safeParse(message);
    if (message && !data) log.warn("A Telegram message has an unknown shape, and is skipped", { update: update_id });
    return data ?? [];
  });
}

/** A message that is in no album counts as an album of one. */
function albumsOf(messages: Message[]): Message[][] {
  const albums = new Map<string, Message[]>();
  for (const message of messages) {
    const key = `${message.chat.id} ${message.media_group_id ?? `alone ${message.message_id}`}`;
    albums.set(key, [...(albums.get(key) ?? []), message]);
  }
  return [...albums.values()];
}

async function take(album: Message[], api: BotApi, port: Port): Promise<void> {
  const last = album.at(-1);
  if (!last) return;
  const { chat, from, message_id } = last;
  const [thread, sender] = [`telegram:${chat.id}`, String(from?.id ?? "")];
  const trigger = {
    id: `${api.botId} ${chat.id} ${message_id}`,
    kind: "message",
    thread,
    sender,
    isLobby: true,
  } as const;
  if (chat.type !== "private") {
    return port.receive({ ...trigger, text: "", group: String(chat.id), veto: "Farhand reads only private chats." });
  }
  const start = START.exec(last.text ?? "");
  if (start) {
    const [, code] = start;
    if (code && (await port.pair(code, { sender, thread }))) return;
    const veto = code ? "Its pairing code is wrong, used or too old." : "It only opens the chat.";
    return port.receive({ ...trigger, text: "/start", veto });
  }
  const contents = album.map((message) => contentsOf(message, api));
  const text = contents.flatMap(({ own }) => own || []).join("\n");
  const carried = contents.flatMap(({ parts }) => parts);
  // Telegram also tells of a pinned message, a changed background and the like.
  const veto = text || carried.length > 0 ? undefined : "It has no text and no file.";
  await port.receive({ ...trigger, text: text || "(No text.)", carried, isAddressed: true, veto });
}
