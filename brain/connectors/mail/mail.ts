import { ImapFlow } from "imapflow";
import { createTransport } from "nodemailer";
import { z } from "zod";
import { isLoopback } from "../../../common/loopback.ts";
import { messageOf } from "../../../common/problem.ts";
import { proxyNote, proxyUrlFor } from "../../../common/upstream-proxy.ts";
import { Refusal } from "../../threads/delivery.ts";
import { type Connector, type Port, TIMEOUT_MS } from "../connector.ts";
import type { MailSettings } from "../settings.ts";
import { type Address, messageIdOf, triggerOf } from "./letters.ts";

const READ_BYTES = 1024 * 1024;
const RENEW_IDLE_MS = 4 * 60_000;
const USUAL_PORTS: Record<string, number> = { "imap:": 143, "imaps:": 993, "smtp:": 587, "smtps:": 465 };

const SmtpFailure = z.object({ responseCode: z.number(), code: z.string().optional() });
const ImapFailure = z.object({ responseText: z.string() });

/** A password never leaves this computer without TLS. */
function serverAt(url: string) {
  const { protocol, hostname, port } = new URL(url);
  const secure = protocol.endsWith("s:");
  const host = hostname.replace(/^\[|\]$/g, "");
  const number = Number(port) || USUAL_PORTS[protocol] || 0;
  const proxy = proxyUrlFor(`${protocol}//${hostname}:${number}`);
  return { host, port: number, secure, proxy, upgrades: !secure && !isLoopback(hostname) };
}

export function mailConnector(settings: MailSettings, pass: string): Connector {
  const { address: own } = settings;
  const auth = { user: settings.user ?? own, pass };
  const timeouts = { connectionTimeout: TIMEOUT_MS, greetingTimeout: TIMEOUT_MS };
  const { upgrades, ...smtpServer } = serverAt(settings.smtp_url);
  const smtp = createTransport({
    ...smtpServer,
    ...timeouts,
    auth,
    requireTLS: upgrades,
    ignoreTLS: !upgrades,
    socketTimeout: TIMEOUT_MS,
  });

  async function withInbox<T>(work: (imap: ImapFlow) => Promise<T>): Promise<T> {
    const { upgrades, ...server } = serverAt(settings.imap_url);
    const imap = new ImapFlow({
      ...server,
      ...timeouts,
      auth,
      doSTARTTLS: upgrades,
      logger: false,
      maxIdleTime: RENEW_IDLE_MS,
      disableAutoIdle: true,
    });
    // The connection closes too, which fails whatever is using it.
    imap.on("error", () => {});
    try {
      await imap.connect();
      await imap.mailboxOpen("INBOX", { readOnly: true });
      return await work(imap);
    } catch (error) {
      throw new Error(
        `IMAP${proxyNote(settings.imap_url)}: ${ImapFailure.safeParse(error).data?.responseText ?? messageOf(error)}`,
      );
    } finally {
      imap.close();
    }
  }

  return {
    async check() {
      await withInbox(async () => {});
      await smtp
        .verify()
        .catch((error) => Promise.reject(new Error(`SMTP${proxyNote(settings.smtp_url)}: ${messageOf(error)}`)));
      return `Signed in to IMAP and SMTP as ${auth.user}.`;
    },

    listen: (port, stop) =>
      withInbox(async (imap) => {
        let hasNews = true;
        let nudge = () => {};
        stop.throwIfAborted();
        stop.addEventListener("abort", () => imap.close());
        imap.on("close", () => nudge());
        imap.on("exists", () => {
          hasNews = true;
          nudge();
        });
        while (imap.usable) {
          while (hasNews) {
            hasNews = false;
            await readNew(imap, port, settings);
            await port.ready();
          }
          // The next command ends the idling, and a failure closes the connection.
          if (!hasNews)
            await new Promise<void>((resolve) => {
              nudge = resolve;
              imap.idle().then(() => setTimeout(resolve, 1000), resolve);
            });
        }
      }),

    channel: {
      gapMs: 1000,
      async send({ thread, address, text, key }) {
        const { to, subject, references }: Address = JSON.parse(address ?? "{}");
        const { rejectedErrors = [] } = await smtp
          .sendMail({
            ...{ from: own, to: { name: "", address: to }, text, references, inReplyTo: references.at(-1) },
            // SMTP can't be asked what it has taken, so the agent's own copy is the receipt.
            bcc: own,
            subject: /^re:/i.test(subject) ? subject : `Re: ${subject}`,
            messageId: messageIdOf(key, thread, own),
            headers: { "Auto-Submitted": "auto-replied" },
          })
          .catch(rethrow);
        // The receipt has gone out without the mail, so another attempt would take it for sent.
        const rejected = rejectedErrors.find(({ recipient }) => recipient !== own);
        if (rejected) throw new Refusal(messageOf(rejected));
      },
      wasSent: ({ thread, key }) =>
        withInbox(async (imap) => {
          const found = await imap.search({ header: { "message-id": messageIdOf(key, thread, own) } });
          if (!found) throw new Error("The search failed.");
          return found.length > 0;
        }),
    },
  };
}

function rethrow(error: unknown): never {
  const { responseCode = 0, code } = SmtpFailure.safeParse(error).data ?? {};
  throw responseCode >= 500 && code !== "EAUTH" ? new Refusal(messageOf(error)) : error;
}

interface Place {
  validity: string;
  /** The last message read, and when. */
  uid: number;
  at: number;
}

/** Mail from before the first look is left alone. If the server renumbers the inbox, the time of the last read counts. */
async function readNew(imap: ImapFlow, port: Port, settings: MailSettings): Promise<void> {
  if (!imap.mailbox) return;
  const validity = String(imap.mailbox.uidValidity);
  const saved = await port.recall("place");
  const keep = (place: Place) => port.remember("place", JSON.stringify(place));
  const place: Place = saved ? JSON.parse(saved) : { validity, uid: imap.mailbox.uidNext - 1, at: port.now() };
  if (!saved) await keep(place);
  const isSame = place.validity === validity;
  const query = isSame ? { uid: `${place.uid + 1}:*` } : { since: new Date(place.at - 24 * 60 * 60_000) };
  const uids = await imap.search(query, { uid: true });
  if (!uids) throw new Error("The search failed.");
  // A range that ends in * always holds the last message.
  const fresh = uids.filter((uid) => !isSame || uid > place.uid).sort((a, b) => a - b);
  for (const uid of fresh) {
    const { source, internalDate = 0 } =
      (await imap.fetchOne(String(uid), { source: { maxLength: READ_BYTES }, internalDate: true }, { uid: true })) ||
      {};
    if (source && (isSame || new Date(internalDate).getTime() >= place.at - 1000))
      await port.receive(await triggerOf(source, settings));
    if (isSame) await keep({ validity, uid, at: new Date(internalDate).getTime() || place.at });
  }
  if (!isSame) await keep({ validity, uid: fresh.at(-1) ?? imap.mailbox.uidNext - 1, at: place.at });
}
