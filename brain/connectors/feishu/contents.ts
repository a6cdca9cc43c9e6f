/** The words and files in a message's content, for each type of message. */
import { z } from "zod";
import { type Unreadable, unreadable } from "../../triggers/carried.ts";

const MAX_DEPTH = 8;
/** The fields that hold visible text in rich text, cards, events, tasks, polls and places, in reading order. */
const VISIBLE = ["title", "topic", "summary", "name", "text", "content", "elements", "placeholder", "options"];
const DETAILS = ["chat_id", "user_id", "latitude", "longitude"];
const TIMES = ["start_time", "end_time", "due_time"];
/** Types of message whose words are not the sender's own. */
const SHARED = /^(interactive|share_\w+|\w*calendar|todo|vote)$/;
const NOT_GIVEN = "Feishu doesn't give it to apps.";

const Node = z.record(z.string(), z.unknown());

export interface Resource {
  key: string;
  type: "image" | "file";
  /** Undefined for an image. */
  name: string | undefined;
}

export interface Contents {
  /** Mentions are still placeholders. */
  text: string;
  isShared: boolean;
  resources: Resource[];
  missed: Unreadable[];
}

export function contentsOf(type: string, content: string): Contents {
  const found: Contents = { text: "", isShared: SHARED.test(type), resources: [], missed: [] };
  const json = Node.safeParse(jsonOf(content)).data ?? {};
  const language = Object.keys(json).find((key) => /^[a-z]{2}_[a-z]{2}$/.test(key)) ?? "";
  const root = Node.safeParse(json[language]).data ?? json;
  if (type === "sticker" || type === "folder") {
    found.missed.push(unreadable(`the ${type} ${root.file_name ?? "in it"}`, NOT_GIVEN));
    return found;
  }
  found.text = wordsIn(type === "audio" ? { file_name: "voice.opus", ...root } : root, found.resources, 0).trim();
  if (!found.text && found.resources.length === 0)
    found.missed.push(unreadable(`its content, of type ${type}`, "It has no text."));
  return found;
}

function jsonOf(content: string): unknown {
  try {
    return JSON.parse(content);
  } catch {
    return undefined;
  }
}

/** Extracts the text from `value`, and adds any files in it to `resources`. */
function wordsIn(value: unknown, resources: Resource[], depth: number): string {
  if (typeof value === "string") return value;
  if (depth > MAX_DEPTH) return "…";
  const inner = (one: unknown) => wordsIn(one, resources, depth + 1);
  // Rich text is a list of lines, and a line is a list of elements.
  if (Array.isArray(value)) return value.map(inner).join(value.every((one) => Node.safeParse(one).success) ? "" : "\n");
  const { data: node } = Node.safeParse(value);
  if (!node) return "";
  const { tag, text = "", href, file_key: file, image_key: image, file_name: name } = node;
  if (typeof file === "string" || typeof image === "string") {
    const resource: Resource =
      typeof file === "string"
        ? { key: file, type: "file", name: String(name ?? "video.mp4") }
        : { key: String(image), type: "image", name: undefined };
    if (!resources.some(({ key }) => key === resource.key)) resources.push(resource);
    return tag ? `[${resource.name ?? "image"}]` : "";
  }
  if (tag === "at") return String(node.user_id ?? "");
  if (tag === "hr") return "---";
  if (tag === "emotion") return `[${node.emoji_type}]`;
  if (tag === "code_block") return `\n\`\`\`\n${text}\n\`\`\`\n`;
  if (href) return href === text ? String(href) : `${text} (${href})`;
  const details = DETAILS.flatMap((key) => (node[key] ? `${key}: ${node[key]}` : []));
  const times = TIMES.flatMap((key) => (Number(node[key]) ? `${key}: ${new Date(Number(node[key])).toJSON()}` : []));
  // An empty run of text is ordinary, but an element of another kind must not vanish.
  const words = [...VISIBLE.map((key) => inner(node[key])), ...details, ...times].filter(Boolean).join("\n");
  return words || (tag && tag !== "text" ? `[${tag}, which you can't read]` : "");
}
