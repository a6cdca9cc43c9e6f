/** Reads what is new in the inbox, and remembers how far it got. */
import type { ImapFlow } from "imapflow";
import type { Port } from "../connector.ts";
import type { MailSettings } from "../settings.ts";
import { MAX_MAIL_BYTES, triggerOf } from "./letters.ts";

/** How much of a mail is read at first. The rest is read only if the mail passes the gate. */
const FIRST_BYTES = 1024 * 1024;

interface Place {
  validity: string;
  /** The last message read, and when. */
  uid: number;
  at: number;
}

async function search(imap: ImapFlow, query: Parameters<ImapFlow["search"]>[0]): Promise<number[]> {
  const uids = await imap.search(query, { uid: true });
  if (!uids) throw new Error("The search failed.");
  return uids.sort((a, b) => a - b);
}

/** Some servers never say which number the next message will get. */
async function lastUid(imap: ImapFlow, uidNext: number | undefined): Promise<number> {
  return uidNext ? uidNext - 1 : ((await search(imap, { all: true })).at(-1) ?? 0);
}

/** Mail from before the first check is ignored. If the server renumbers the inbox, reading resumes by date. */
export async function readNew(imap: ImapFlow, port: Port, settings: MailSettings): Promise<void> {
  if (!imap.mailbox) return;
  const { uidNext, uidValidity } = imap.mailbox;
  const validity = String(uidValidity);
  const saved = await port.recall("place");
  const keep = (place: Place) => port.remember("place", JSON.stringify(place));
  const place: Place = saved ? JSON.parse(saved) : { validity, uid: await lastUid(imap, uidNext), at: port.now() };
  if (!saved) await keep(place);
  const isSame = place.validity === validity;
  // Taken before the search, so that a mail that arrives meanwhile is read next time.
  const last = isSame ? place.uid : await lastUid(imap, uidNext);
  const uids = await search(imap, isSame ? { uid: `${last + 1}:*` } : { since: new Date(place.at - 24 * 60 * 60_000) });
  // A range that ends in * always holds the last message.
  for (const uid of uids.filter((uid) => !isSame || uid > last)) {
    const read = async (maxLength: number) =>
      (await imap.fetchOne(String(uid), { source: { maxLength }, internalDate: true }, { uid: true })) || undefined;
    const { source, internalDate = 0 } = (await read(FIRST_BYTES)) ?? {};
    const readWhole = async () => (await read(MAX_MAIL_BYTES))?.source;
    const mailbox = {
      wasHeard: port.wasHeard,
      readWhole: source && source.length >= FIRST_BYTES ? readWhole : undefined,
    };
    if (source && (isSame || new Date(internalDate).getTime() >= place.at - 1000))
      await port.receive(await triggerOf(source, settings, mailbox));
    if (isSame) await keep({ validity, uid, at: new Date(internalDate).getTime() || place.at });
  }
  if (!isSame) await keep({ validity, uid: Math.max(last, uids.at(-1) ?? 0), at: place.at });
}
