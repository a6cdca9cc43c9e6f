/** A message as a trigger. A thread is mail:SENDER/HASH, so that an answer only ever goes to who began it. */
import { createHash } from "node:crypto";
import { convert } from "html-to-text";
import PostalMime, { type Email } from "postal-mime";
import type { Incoming } from "../../triggers/triggers.ts";
import { OWN_POST } from "../own-words.ts";
import type { MailSettings } from "../settings.ts";

const MAX_REFERENCES = 20;
const MAX_SUBJECT_LENGTH = 200;
const MAX_HTML_LENGTH = 100_000;
const FORWARDED = /^(fwd?|wg|tr|转发) ?[:：]/i;
const QUOTED = /^(>|On .* wrote:$)/m;
const COPY_FOLLOWS =
  /^(-+ ?(Original|Forwarded) [Mm]essage ?-+$|_{20,}$|Begin forwarded message:|From: .*\n(Sent|Date): )/m;

/** All that a reply needs. */
export interface Address {
  to: string;
  subject: string;
  references: string[];
}

const hashOf = (text: string | Uint8Array) => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** It holds its thread, as some programs answer with nothing but this id. */
export const messageIdOf = (key: string, thread: string, address: string) =>
  `<${key}.${thread.split("/").at(-1)}@${address.split("@")[1]}>`;

const headerOf = (mail: Email, name: string) => mail.headers.find(({ key }) => key === name)?.value;

/** Never throws: anyone can send mail, and one that can't be read must not hold up the next. */
export function triggerOf(raw: Buffer, settings: MailSettings): Promise<Incoming> {
  const unread = { id: hashOf(raw), kind: "message", thread: "mail:unreadable", sender: "", text: "" } as const;
  return read(raw, settings).catch(() => ({ ...unread, veto: "It can't be read." }));
}

async function read(raw: Buffer, settings: MailSettings): Promise<Incoming> {
  const mail = await PostalMime.parse(raw, { maxNestingDepth: 20 });
  const sender = mail.from?.address?.toLowerCase();
  if (!sender) throw new Error("It has no sender.");
  const ids =
    `${mail.references ?? ""} ${mail.inReplyTo ?? ""} ${mail.messageId ?? ""}`.match(/<[^<>\s]{1,300}>/g) ?? [];
  const references = [...new Set(ids)];
  const ours = references.map((id) => /^<post_\w+\.([\da-f]{16})@/.exec(id)?.[1]).find(Boolean);
  const subject = (mail.subject ?? "").slice(0, MAX_SUBJECT_LENGTH);
  const veto = vetoOf(mail, sender, settings);
  const { own, others } = partsOf(veto ? "" : bodyOf(mail), FORWARDED.test(subject), ours !== undefined);
  const attached = mail.attachments.length > 0 ? "\n(It has attachments, which you can't open.)" : "";
  const address: Address = {
    to: sender,
    subject,
    references: [...references.slice(0, 1), ...references.slice(1).slice(-MAX_REFERENCES)],
  };
  return {
    // A forgery mustn't be able to take the id of the real one.
    id: hashOf(mail.messageId && !veto ? `${sender} ${mail.messageId}` : raw),
    ...{ kind: "message", sender, veto, address: JSON.stringify(address) },
    thread: `mail:${sender}/${ours ?? hashOf(references[0] ?? raw)}`,
    isAddressed: (mail.to ?? []).some(({ address }) => address?.toLowerCase() === settings.address),
    text: `Subject: ${subject}\n\n${own}${attached}`,
    // Whoever forwards a text doesn't vouch for it.
    context: others ? { sender: "", text: others } : undefined,
  };
}

/** Converting HTML blocks the brain, and takes far longer for deep markup. */
function bodyOf({ text, html = "" }: Email): string {
  const plain = text ?? convert(html.slice(0, MAX_HTML_LENGTH), { wordwrap: false, limits: { maxDepth: 30 } });
  return plain.replaceAll("\r\n", "\n").trim();
}

/** An answer to the agent keeps the lines that it quotes in passing, and loses only the copy at its end. */
function partsOf(body: string, isForwarded: boolean, isAnswer: boolean): { own: string; others: string } {
  if (isAnswer && !isForwarded) {
    const lines = body.slice(0, COPY_FOLLOWS.exec(body)?.index).split("\n");
    const last = lines.findLastIndex((line) => line.trim() && !QUOTED.test(line));
    return { own: lines.slice(0, last + 1).join("\n"), others: "" };
  }
  const marks = [QUOTED, COPY_FOLLOWS].flatMap((mark) => mark.exec(body)?.index ?? []);
  const cut = Math.min(...marks, isForwarded && marks.length === 0 ? 0 : body.length);
  return { own: body.slice(0, cut).trim(), others: body.slice(cut) };
}

function vetoOf(mail: Email, sender: string, { address, authenticated_by }: MailSettings): string | undefined {
  if (sender === address) return OWN_POST;
  const has = (name: string, pattern = /^/) =>
    pattern.test(headerOf(mail, name) ?? "") && headerOf(mail, name) !== undefined;
  const isAutomatic =
    has("auto-submitted", /^(?!no\b)/i) ||
    has("precedence", /bulk|list|junk|auto_reply/i) ||
    has("return-path", /^<\s*>$/) ||
    has("content-type", /^multipart\/report/i) ||
    ["list-id", "list-unsubscribe", "x-autoreply", "x-autorespond"].some((name) => has(name)) ||
    /^(mailer-daemon|postmaster|no-?reply)@/.test(sender);
  if (isAutomatic) return "It is automatic mail.";
  const hasOneSender = mail.headers.filter(({ key }) => key === "from").length === 1;
  const isProven =
    hasOneSender && passesDmarc(headerOf(mail, "authentication-results") ?? "", authenticated_by, sender);
  return isProven ? undefined : `${authenticated_by} hasn't vouched for its sender.`;
}

/** Only the topmost header is the provider's own. Its comments and quoted parts repeat what the sender wrote. */
function passesDmarc(header: string, server: string, sender: string): boolean {
  let plain = header
    .toLowerCase()
    .replace(/\\./g, "")
    .replace(/"[^"]*"/g, '""');
  for (let depth = 0; depth < 5; depth++) plain = plain.replace(/\([^()]*\)/g, " ");
  const [by = [], ...results] = plain.split(";").map((part) => part.trim().split(/\s+/));
  const verdicts = results.filter(([result]) => result?.startsWith("dmarc="));
  const isPass = (words: string[]) =>
    words[0] === "dmarc=pass" && words.includes(`header.from=${sender.split("@").at(-1)}`);
  return by[0] === server.toLowerCase() && verdicts.length === 1 && verdicts.every(isPass);
}
