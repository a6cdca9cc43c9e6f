/** Extracts a mail's text, quotations and attachments. */
import { convert } from "html-to-text";
import PostalMime, { type Attachment, type Email } from "postal-mime";
import { type Part, unreadable } from "../../triggers/carried.ts";
import { quotedLines } from "../own-words.ts";
import { splitWords } from "./quoting.ts";

const MAX_BODY_LENGTH = 100_000;
const MAX_ENCLOSED = 10;
const MAX_DEPTH = 3;
const SIGNATURE = /^application\/(x-)?(pkcs7|pgp)-signature$/;
const EXTENSIONS: Record<string, string> = { calendar: "ics", plain: "txt", rfc822: "eml", "octet-stream": "bin" };

/** By default, the parser would join an attached mail's text to the sender's own. */
export const parseMail = (raw: Uint8Array) =>
  PostalMime.parse(raw, { maxNestingDepth: 20, maxPartCount: 1000, forceRfc822Attachments: true });

/** The length and depth are limited, because converting HTML blocks the brain and is far slower for deep markup. */
function bodyOf({ text, html = "" }: Email): { body: string; isCut: boolean } {
  const source = text?.trim() ? text : html.replace(/\bdata:[\w/+.-]+;base64,[\w+/=\s]*/g, "");
  const start = source.slice(0, MAX_BODY_LENGTH);
  const body = text?.trim() ? start : convert(start, { wordwrap: false, limits: { maxDepth: 30 } });
  return { body: body.replaceAll("\r\n", "\n").trim(), isCut: source.length > start.length };
}

/** `answers` is the address of the parent mail's author, if the agent wrote that mail or has read it. */
export function wordsOf(mail: Email, answers: string | undefined): { own: string; parts: Part[] } {
  const { body, isCut } = bodyOf(mail);
  const { own, others } = splitWords({ body, subject: mail.subject ?? "", answers });
  const parts: Part[] = quotedLines(own);
  // Whoever forwards a text doesn't vouch for it.
  if (others) parts.push({ kind: "quote", heading: "Quoted or forwarded", sender: "", text: others });
  if (isCut) parts.push(unreadable("the rest of its text", `It is over ${MAX_BODY_LENGTH} characters.`));
  if (/<img\b[^<>]{0,1000}\bsrc=["']?(https?|data):/i.test(mail.html?.slice(0, MAX_BODY_LENGTH) ?? ""))
    parts.push(unreadable("some pictures in its HTML", "Only attached ones are read."));
  return { own, parts };
}

const isMail = ({ mimeType, filename }: Attachment) => mimeType === "message/rfc822" || /\.eml$/i.test(filename ?? "");
const bytesOf = ({ content }: Attachment) =>
  typeof content === "string" ? Buffer.from(content) : new Uint8Array(content);

export function nameOf({ filename, mimeType }: Attachment, index: number): string {
  const subtype = mimeType.split("/")[1] ?? "bin";
  return filename || `part${index + 1}.${EXTENSIONS[subtype] ?? subtype}`;
}

/** Attachments come before the pictures in the text, since those are often a signature's logos. */
export async function attachmentsOf(mail: Email, sender: string, budget = { mails: MAX_ENCLOSED }, depth = 0) {
  const all = mail.attachments.filter(({ mimeType }) => !SIGNATURE.test(mimeType));
  const parts: Part[] = [];
  for (const [index, one] of [...all.filter((one) => !one.related), ...all.filter((one) => one.related)].entries()) {
    const name = nameOf(one, index);
    // Outlook's .msg files are mails too.
    const isOthers = isMail(one) || /\.msg$/i.test(name);
    const file: Part = { kind: "file", name, sender: isOthers ? "" : sender, open: async () => [bytesOf(one)] };
    const isOpened = isMail(one) && depth < MAX_DEPTH && budget.mails-- > 0;
    parts.push(...(isOpened ? await enclosed(one, budget, depth + 1).catch(() => [file]) : [file]));
  }
  return parts;
}

async function enclosed(attachment: Attachment, budget: { mails: number }, depth: number): Promise<Part[]> {
  const mail = await parseMail(bytesOf(attachment));
  const { body, isCut } = bodyOf(mail);
  const text = `From: ${mail.from?.address ?? ""}\nDate: ${mail.date ?? ""}\nSubject: ${mail.subject ?? ""}\n\n${body}`;
  const quote: Part = { kind: "quote", heading: "An attached mail", sender: "", text: isCut ? `${text}…` : text };
  return [quote, ...(await attachmentsOf(mail, "", budget, depth))];
}
