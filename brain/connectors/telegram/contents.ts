/** What a Telegram message holds: its words, its files, and whatever it forwards or replies to. */
import { z } from "zod";
import { type Part, unreadable } from "../../triggers/carried.ts";
import type { BotApi } from "./bot-api.ts";

/** The most that Telegram lets a bot download. */
const MAX_FILE_BYTES = 20 * 2 ** 20;

/** Each kind of file, with a name for one that has none. An animation comes as a document too, and a live photo as a photo. */
const FILE_NAMES = {
  document: "file",
  audio: "audio.mp3",
  video: "video.mp4",
  video_note: "video.mp4",
  voice: "voice.ogg",
} as const;
const UNREADABLE = ["checklist", "dice", "game", "paid_media", "poll", "rich_message", "story"];

const Account = z.object({ id: z.number() });
const File = z.object({ file_id: z.string(), file_name: z.string().optional(), file_size: z.number().optional() });
const Entities = z.array(z.object({ offset: z.number(), length: z.number(), url: z.string().optional() })).default([]);

const Contents = z.looseObject({
  from: Account.optional(),
  forward_origin: z.object({ sender_user: Account.optional() }).optional(),
  via_bot: Account.optional(),
  text: z.string().optional(),
  entities: Entities,
  caption: z.string().optional(),
  caption_entities: Entities,
  /** The same picture in several sizes, the largest last. */
  photo: z.array(File).default([]),
  sticker: z.object({ emoji: z.string().default("") }).optional(),
  location: z.object({ latitude: z.number(), longitude: z.number() }).optional(),
  /** It comes with a `location`. */
  venue: z.object({ title: z.string(), address: z.string() }).optional(),
  contact: z.object({ first_name: z.string(), phone_number: z.string() }).optional(),
});
type Contents = z.infer<typeof Contents>;

export const Message = Contents.extend({
  message_id: z.number(),
  chat: z.object({ id: z.number(), type: z.string() }),
  /** Shared by the messages of an album. */
  media_group_id: z.string().optional(),
  reply_to_message: Contents.optional(),
  /** Set when the message replies to one in another chat. */
  external_reply: z.unknown().optional(),
  /** The part of the earlier message that the sender picked. */
  quote: z.object({ text: z.string() }).optional(),
});
export type Message = z.infer<typeof Message>;

/** `own` is what the sender typed. Forwarded words are a quote, with their author's trust. */
export function contentsOf(message: Message, api: BotApi): { own: string; parts: Part[] } {
  const [text, files] = [wordsOf(message), filesOf(message, api)];
  const earlier = repliedTo(message, api);
  if (!message.forward_origin && !message.via_bot) return { own: text, parts: [...files, ...earlier] };
  return { own: "", parts: [quoteOf(message, "A forwarded message", text, api), ...files, ...earlier] };
}

function repliedTo({ reply_to_message: earlier, external_reply, quote }: Message, api: BotApi): Part[] {
  // Every message in a topic counts as a reply to the topic's creation.
  if (earlier && !earlier.forum_topic_created)
    return [quoteOf(earlier, "In reply to", quote?.text ?? wordsOf(earlier), api), ...filesOf(earlier, api)];
  if (quote) return [{ kind: "quote", heading: "A quote from another chat", sender: "", text: quote.text }];
  return external_reply ? [unreadable("the message that it replies to", "It is in another chat.")] : [];
}

/** Empty if Telegram names no account, as for a channel's post. */
function authorOf({ from, forward_origin, via_bot }: Contents): string {
  return String((via_bot ?? (forward_origin ? forward_origin.sender_user : from))?.id ?? "");
}

function quoteOf(contents: Contents, heading: string, text: string, api: BotApi): Part {
  const sender = authorOf(contents);
  return { kind: "quote", heading, sender, isAgents: sender === api.botId, text };
}

function wordsOf({ text, entities, caption, caption_entities, sticker, location, venue, contact }: Contents): string {
  const lines = [
    withAddresses(text ?? "", entities),
    withAddresses(caption ?? "", caption_entities),
    sticker && `(A sticker: ${sticker.emoji})`,
    location &&
      `(A place: ${venue ? `${venue.title}, ${venue.address}, at ` : ""}${location.latitude}, ${location.longitude})`,
    contact && `(A contact: ${contact.first_name}, ${contact.phone_number})`,
  ];
  return lines.filter(Boolean).join("\n");
}

/** Writes each link's address after its label. */
function withAddresses(text: string, entities: z.infer<typeof Entities>): string {
  return entities.reduceRight((whole, { offset, length, url }) => {
    const end = offset + length;
    return url ? `${whole.slice(0, end)} (${url})${whole.slice(end)}` : whole;
  }, text);
}

function filesOf(contents: Contents, api: BotApi): Part[] {
  const found = [
    { file: contents.photo.at(-1), usual: "photo.jpg" },
    ...Object.entries(FILE_NAMES).map(([kind, usual]) => ({ file: File.safeParse(contents[kind]).data, usual })),
  ];
  const author = authorOf(contents);
  const files = found.flatMap(({ file, usual }): Part[] => {
    if (!file) return [];
    const { file_id: id, file_name: name = usual, file_size: size = 0 } = file;
    const what = `the file ${JSON.stringify(name)}`;
    if (author === api.botId) return [unreadable(what, "It is one that you sent.")];
    if (size > MAX_FILE_BYTES) return [unreadable(what, "Telegram gives a bot no file over 20 MB.")];
    return [{ kind: "file", name, sender: author, size, open: (signal) => api.download(id, signal) }];
  });
  const others = UNREADABLE.filter((kind) => kind in contents);
  return [
    ...files,
    ...others.map((kind) => unreadable(`its ${kind.replace("_", " ")}`, "Farhand doesn't read those.")),
  ];
}
