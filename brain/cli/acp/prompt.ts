/** Turns an editor's prompt into the text and the attachments of one message. */
import { fileURLToPath } from "node:url";
import { type ContentBlock, RequestError } from "@agentclientprotocol/sdk";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../../common/limits.ts";

interface Attachment {
  name: string;
  bytes: Buffer;
}

export interface Message {
  text: string;
  attachments: Attachment[];
}

const invalid = (cause: string) => RequestError.invalidParams(undefined, `${cause} Nothing was sent.`);

/** Embedded files are attached, and not quoted in the text, so that their content never counts as the owner's words. */
export function readPrompt(blocks: ContentBlock[], cwd: string): Message {
  const attachments: Attachment[] = [];
  function attach(name: string, bytes: Buffer) {
    if (bytes.length > MAX_ATTACHMENT_BYTES)
      throw invalid(`${name} is over ${MAX_ATTACHMENT_BYTES / 2 ** 20} MiB, the most that can be attached.`);
    if (!attachments.some((other) => other.name === name && other.bytes.equals(bytes)))
      attachments.push({ name, bytes });
  }

  function textOf(block: ContentBlock): string {
    switch (block.type) {
      case "text":
        return block.text;
      case "resource_link":
        return mention(block.uri, cwd);
      case "resource": {
        const { resource } = block;
        attach(nameOf(resource.uri), "text" in resource ? Buffer.from(resource.text) : decode(resource.blob));
        return mention(resource.uri, cwd);
      }
      case "image":
        attach(
          `image-${attachments.length + 1}.${/^image\/(\w+)/.exec(block.mimeType)?.[1] ?? "png"}`,
          decode(block.data),
        );
        return "";
      default:
        throw invalid(`Farhand takes no ${block.type}.`);
    }
  }

  const text = blocks
    .map(textOf)
    .filter(Boolean)
    .reduce((all, part) => all + (/\S/.test(all.at(-1) ?? "") && /^[^\s,.;:!?)]/.test(part) ? " " : "") + part, "");
  if (attachments.length > MAX_ATTACHMENTS)
    throw invalid(`A message takes at most ${MAX_ATTACHMENTS} files and images.`);
  if (!text.trim() && attachments.length === 0) throw invalid("The prompt is empty.");
  return { text, attachments };
}

function decode(base64: string): Buffer {
  if (/[^\w+/=\s-]/.test(base64)) throw invalid("The data of a file or image is not base64.");
  return Buffer.from(base64, "base64");
}

/** The path of a `file:` URI, with the selected lines if it names any. */
function pathOf(uri: string): string {
  try {
    return fileURLToPath(uri) + new URL(uri).hash;
  } catch {
    // It is a web address, or one of the editor's own.
    return uri;
  }
}

/** A file of the project is named relative to it, because the task may work in a copy. */
function mention(uri: string, cwd: string): string {
  const path = pathOf(uri);
  const root = cwd.replace(/[/\\]+$/, "");
  const isInside = path.startsWith(root) && /^[/\\]./.test(path.slice(root.length));
  return `\`${isInside ? path.slice(root.length + 1) : path}\``;
}

const nameOf = (uri: string) =>
  pathOf(uri.replace(/[?#].*/s, ""))
    .split(/[/\\]/)
    .findLast(Boolean)
    ?.slice(-200) ?? "context";
