/** Extracts a Slack message's text, files and quotations. */
import { z } from "zod";
import { type Part, unreadable } from "../../triggers/carried.ts";
import { type FilePart, SlackFile } from "./files.ts";

const MAX_DEPTH = 12;
/** The fields that hold visible text in blocks, their elements and the older attachments, in reading order. */
const VISIBLE = [
  "pretext",
  "title",
  "title_link",
  "label",
  "text",
  "value",
  "fields",
  "elements",
  "blocks",
  "message_blocks",
  "message",
  "accessory",
  "footer",
];

const Node = z.looseObject({ type: z.string().optional() });
const nodes = z.array(Node).catch([]);
const files = z.array(SlackFile.catch({ id: "unknown" })).catch([]);

const Attachment = z.looseObject({
  is_share: z.boolean().nullish(),
  is_msg_unfurl: z.boolean().nullish(),
  author_name: z.string().nullish(),
  from_url: z.string().nullish(),
  fallback: z.string().nullish(),
  text: z.string().nullish(),
  blocks: nodes,
  files,
});

export const Contents = z.object({
  user: z.string().optional(),
  bot_id: z.string().nullish(),
  text: z.string().catch(""),
  blocks: nodes,
  attachments: z.array(Attachment.catch({ blocks: [], files: [] })).catch([]),
  files,
});
export type Contents = z.infer<typeof Contents>;

export const unescaped = (text: string) =>
  text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

/** The text of any block. Slack often adds new kinds, so a block with no text is shown by its type's name. */
function wordsIn(value: unknown, depth = 0): string {
  if (typeof value === "string" || typeof value === "number") return String(value);
  if (depth > MAX_DEPTH) return "…";
  const all = (values: unknown[], gap: string) =>
    values
      .map((one) => wordsIn(one, depth + 1))
      .filter(Boolean)
      .join(gap);
  if (Array.isArray(value)) return all(value, "\n");
  const { data: node } = Node.safeParse(value);
  if (!node || node.type === "divider") return "";
  const { type = "", rows, elements, url, image_url: image } = node;
  if (Array.isArray(rows))
    return rows
      .map((row) =>
        [row]
          .flat()
          .map((cell) => wordsIn(cell, depth + 1))
          .join(" | "),
      )
      .join("\n");
  if (/^rich_text_(section|quote|preformatted)$/.test(type) && Array.isArray(elements)) return all(elements, "");
  if (type === "link") return all([node.text, node.text ? `(${url})` : url], " ");
  if (type === "raw_text" || type === "raw_number") return wordsIn(node.text ?? node.value, depth + 1);
  if (type === "user" || type === "channel") return type === "user" ? `<@${node.user_id}>` : `<#${node.channel_id}>`;
  if (type === "emoji") return `:${node.name}:`;
  const picture = (type === "image" || image) && `(A picture that you can't see: ${all([node.alt_text, image], " ")})`;
  const words = all([...VISIBLE.map((key) => node[key]), url, picture], "\n");
  return words || (type && `(A block of type ${type}, which you can't read.)`);
}

const isTable = ({ type }: z.infer<typeof Node>) => type === "table";

/** The text is still escaped. */
export function contentsOf(message: Contents, filePart: FilePart): { text: string; parts: Part[] } {
  const sender = message.bot_id ?? message.user ?? "";
  // A person's rich text is in the text too. A bot's text may be only a summary.
  const blocks = message.blocks.filter(({ type }) => type !== "rich_text" || !message.text || message.bot_id);
  const more = blocks.map((block) => wordsIn(block)).filter((words) => !unescaped(message.text).includes(words));
  const parts = message.files.map((file) => filePart(file, sender));

  for (const attachment of message.attachments) {
    const { is_share, is_msg_unfurl, author_name: author, from_url: url, blocks, text, fallback } = attachment;
    const isMessage = is_share || is_msg_unfurl;
    // This is how a table that was pasted arrives.
    if (!isMessage && !url && !text && blocks.length > 0 && blocks.every(isTable)) more.push(wordsIn(blocks));
    // Previews are left out, because a web page's text would make the whole message untrusted.
    else if (!isMessage && url) parts.push(unreadable(`the preview of ${url}`, "Previews are left out."));
    else {
      // A shared message has its words both as text and as blocks.
      const words = wordsIn(text ? { ...attachment, message_blocks: undefined } : attachment) || fallback;
      const heading = isMessage ? `A shared message${author ? ` by ${author}` : ""}` : "An attached card";
      parts.push({ kind: "quote", heading, sender: "", text: unescaped(words || "(No text.)") });
      parts.push(...attachment.files.map((file) => filePart(file, "")));
    }
  }
  return { text: [message.text, ...more].filter(Boolean).join("\n"), parts };
}
