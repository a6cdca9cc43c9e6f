/** Converts a mail to a trigger. A thread is mail:SENDER/HASH, so a reply only ever goes to whoever began it. */
import { createHash } from "node:crypto";
import type { Email } from "postal-mime";
import { type Lookup, type Part, unreadable } from "../../triggers/carried.ts";
import type { Incoming } from "../../triggers/triggers.ts";
import type { Port } from "../connector.ts";
import { OWN_POST } from "../own-words.ts";
import type { MailSettings } from "../settings.ts";
import { isVouchedFor } from "./authentication.ts";
import { attachmentsOf, nameOf, parseMail, wordsOf } from "./contents.ts";

/** Room for an attachment of 25 MiB in base64. */
export const MAX_MAIL_BYTES = 36 * 2 ** 20;
/** Parsing blocks the brain for a time that grows with the lines. */
const MAX_LINES = 700_000;
const MAX_REFERENCES = 20;
const MAX_SUBJECT_LENGTH = 200;
const OUR_ID = /^<post_\w+\.([\da-f]{16})@/;
const OUR_MARK = /^<post_\w+_mark\./;

/** Reads the mail beyond the start that was already read. Returns undefined if the mail has been deleted. */
type ReadWhole = () => Promise<Buffer | undefined>;

interface Mailbox {
  /** Left out if the mail was read whole. */
  readWhole?: ReadWhole | undefined;
  wasHeard?: Port["wasHeard"];
}

/** All that a reply needs. */
export interface Address {
  to: string;
  subject: string;
  references: string[];
}

const hashOf = (text: string | Uint8Array) => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** The id includes the thread, because some mail programs reply with no other reference than this id. */
export const messageIdOf = (key: string, thread: string, address: string) =>
  `<${key}.${thread.split("/").at(-1)}@${address.split("@")[1]}>`;

/** Microsoft replaces the id of a mail that it sends, so a mark goes into the references, before the parent's id. */
export const markedReferences = (references: string[], key: string, thread: string, address: string) => [
  ...references.slice(0, -1),
  messageIdOf(`${key}_mark`, thread, address),
  ...references.slice(-1),
];

const headerOf = (mail: Email, name: string) => mail.headers.find(({ key }) => key === name)?.value;

const triggerIdOf = (sender: string, messageId: string) => hashOf(`${sender} ${messageId}`);

/** Never throws: anyone can send mail, and one that can't be read must not hold up the next. */
export function triggerOf(raw: Buffer, settings: MailSettings, mailbox: Mailbox = {}): Promise<Incoming> {
  const unread = { id: hashOf(raw), kind: "message", thread: "mail:unreadable", sender: "", text: "" } as const;
  return read(raw, settings, mailbox).catch(() => ({ ...unread, veto: "It can't be read." }));
}

const idsIn = (text: string) => [...new Set(text.match(/<[^<>\s]{1,300}>/g))];

/** Whether the mail replies directly to the agent. In a reply to anyone else, the quoted lines are that person's. */
function answersAgent({ references = "", inReplyTo = "" }: Email): boolean {
  const ancestors = idsIn(`${references} ${inReplyTo}`);
  return OUR_ID.test(ancestors.at(-1) ?? "") || OUR_MARK.test(ancestors.at(-3) ?? "");
}

/** Whether the mail replies to an earlier mail from the same sender, which the agent has read. */
async function followsOwn({ inReplyTo }: Email, sender: string, { wasHeard }: Mailbox): Promise<boolean> {
  // If the database fails, the quotation is taken for an outsider's. The mail must not be dropped as unreadable.
  return Boolean(inReplyTo && (await wasHeard?.(triggerIdOf(sender, inReplyTo)).catch(() => false)));
}

async function read(raw: Buffer, settings: MailSettings, mailbox: Mailbox): Promise<Incoming> {
  const mail = await parseMail(raw);
  const sender = mail.from?.address?.toLowerCase();
  if (!sender) throw new Error("It has no sender.");
  const references = idsIn(`${mail.references ?? ""} ${mail.inReplyTo ?? ""} ${mail.messageId ?? ""}`);
  const ours = references.map((id) => OUR_ID.exec(id)?.[1]).find(Boolean);
  const subject = (mail.subject ?? "").slice(0, MAX_SUBJECT_LENGTH);
  const veto = vetoOf(mail, sender, settings);
  const answers = answersAgent(mail)
    ? settings.address
    : (await followsOwn(mail, sender, mailbox))
      ? sender
      : undefined;
  const { own, parts } = veto ? { own: "", parts: [] } : wordsOf(mail, answers);

  const start = { sender, answers, own, parts };
  const carried = veto
    ? []
    : mailbox.readWhole
      ? [restOf(start, mailbox.readWhole)]
      : [...parts, ...(await attachmentsOf(mail, sender))];
  const address: Address = {
    to: sender,
    subject,
    references: [...references.slice(0, 1), ...references.slice(1).slice(-MAX_REFERENCES)],
  };
  return {
    // A forged mail must not be able to take the real mail's id.
    id: mail.messageId && !veto ? triggerIdOf(sender, mail.messageId) : hashOf(raw),
    ...{ kind: "message", sender, veto, address: JSON.stringify(address) },
    thread: `mail:${sender}/${ours ?? hashOf(references[0] ?? raw)}`,
    isAddressed: (mail.to ?? []).some(({ address }) => address?.toLowerCase() === settings.address),
    text: `Subject: ${subject}\n\n${own}`,
    carried,
  };
}

interface Start extends ReturnType<typeof wordsOf> {
  sender: string;
  answers: string | undefined;
}

/** Loads the rest of a large mail, with its attachments. */
function restOf({ sender, answers, own, parts }: Start, readWhole: ReadWhole): Lookup {
  const what = "its attachments";
  const failed = (cause: unknown) => [...parts, unreadable(what, cause)];
  async function partsOf(whole: Buffer): Promise<Part[]> {
    const start = firstLines(whole);
    const mail = await parseMail(start);
    const { own: text, parts: rest } = wordsOf(mail, answers);
    // The text may come after an attachment.
    if (text !== own) rest.unshift({ kind: "quote", heading: "Its whole text", sender, text });
    if (whole.length >= MAX_MAIL_BYTES || start.length < whole.length) {
      const cut = mail.attachments.pop();
      const end = cut ? `${JSON.stringify(nameOf(cut, mail.attachments.length))} or what follows it` : "its end";
      rest.push(unreadable(end, `The mail is over ${MAX_MAIL_BYTES / 2 ** 20} MiB or ${MAX_LINES} lines.`));
    }
    return [...rest, ...(await attachmentsOf(mail, sender))];
  }
  async function load() {
    const whole = await readWhole();
    return whole ? partsOf(whole).catch(failed) : failed("The mail was deleted.");
  }
  return { kind: "lookup", what, load };
}

function firstLines(raw: Buffer): Buffer {
  let end = 0;
  for (let lines = 0; lines < MAX_LINES; lines++) {
    end = raw.indexOf(0x0a, end) + 1;
    if (end === 0) return raw;
  }
  return raw.subarray(0, end);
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
  const isProven = isVouchedFor(mail.headers, sender, authenticated_by);
  return isProven ? undefined : `${authenticated_by} hasn't vouched for its sender.`;
}
