import { ImapFlow } from "imapflow";
import { createTransport } from "nodemailer";
import { z } from "zod";
import { isLoopback } from "../../../common/loopback.ts";
import { messageOf } from "../../../common/problem.ts";
import { proxyNote, proxyUrlFor } from "../../../common/upstream-proxy.ts";
import { type Channel, Refusal } from "../../threads/delivery.ts";
import { type Connector, TIMEOUT_MS } from "../connector.ts";
import type { MailSettings } from "../settings.ts";
import { htmlOf } from "./html.ts";
import { readNew } from "./inbox.ts";
import { type Address, markedReferences, messageIdOf } from "./letters.ts";
import { createTokens } from "./oauth.ts";

/** How long the agent's own copy of a mail may take to arrive. Filters can hold mail for minutes. */
const RECEIPT_MS = 15 * 60_000;
/** Where else a copy may be. Gmail and Microsoft file one under Sent as soon as they take a mail. */
const RECEIPT_FOLDERS = ["\\Sent", "\\Junk", "\\Archive", "\\All", "\\Trash"];
const RECEIPT_HEADER = "x-farhand-post";
const RECEIPTS_SEARCHED = 1000;
const RENEW_IDLE_MS = 4 * 60_000;
const USUAL_PORTS: Record<string, number> = { "imap:": 143, "imaps:": 993, "smtp:": 587, "smtps:": 465 };

const SmtpFailure = z.object({ responseCode: z.number(), code: z.string().optional() });
const ImapFailure = z.object({ responseText: z.string() });

type Login = { user: string; pass: string } | { user: string; accessToken: string };
type Smtp = ReturnType<typeof smtpAt>;
type Using<Connection> = <T>(work: (connection: Connection) => Promise<T>) => Promise<T>;

/** A password never leaves this computer without TLS. */
function serverAt(url: string) {
  const { protocol, hostname, port } = new URL(url);
  const secure = protocol.endsWith("s:");
  const host = hostname.replace(/^\[|\]$/g, "");
  const number = Number(port) || USUAL_PORTS[protocol] || 0;
  const proxy = proxyUrlFor(`${protocol}//${hostname}:${number}`);
  return { host, port: number, secure, proxy, upgrades: !secure && !isLoopback(hostname) };
}

const TIMEOUTS = { connectionTimeout: TIMEOUT_MS, greetingTimeout: TIMEOUT_MS };

function smtpAt(url: string, login: Login) {
  const { upgrades, ...server } = serverAt(url);
  const auth = "pass" in login ? login : ({ type: "OAuth2", ...login } as const);
  return createTransport({
    ...server,
    ...TIMEOUTS,
    auth,
    requireTLS: upgrades,
    ignoreTLS: !upgrades,
    socketTimeout: TIMEOUT_MS,
  });
}

/** `secret` is the password, or with OAuth the client's secret. */
export function mailConnector(settings: MailSettings, secret: string): Connector {
  const user = settings.user ?? settings.address;
  const tokens = settings.oauth && createTokens(settings.oauth, secret);
  const login = async (): Promise<Login> =>
    tokens ? { user, accessToken: await tokens.get() } : { user, pass: secret };

  async function withSmtp<T>(work: (smtp: Smtp) => Promise<T>): Promise<T> {
    return work(smtpAt(settings.smtp_url, await login())).catch((error) => {
      tokens?.forget();
      throw error;
    });
  }

  async function withInbox<T>(work: (imap: ImapFlow) => Promise<T>): Promise<T> {
    const { upgrades, ...server } = serverAt(settings.imap_url);
    const imap = new ImapFlow({
      ...server,
      ...TIMEOUTS,
      auth: await login(),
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
      tokens?.forget();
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
      await withSmtp((smtp) => smtp.verify()).catch((error) =>
        Promise.reject(new Error(`SMTP${proxyNote(settings.smtp_url)}: ${messageOf(error)}`)),
      );
      return `Signed in to IMAP and SMTP as ${user}.`;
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
          // The next command ends the IDLE, and a failure closes the connection.
          if (!hasNews)
            await new Promise<void>((resolve) => {
              nudge = resolve;
              imap.idle().then(() => setTimeout(resolve, 1000), resolve);
            });
        }
      }),

    channel: mailChannel(settings.address, withSmtp, withInbox),
  };
}

/** SMTP can't be asked what it has taken, so the agent's own blind copy is the receipt. */
function mailChannel(own: string, withSmtp: Using<Smtp>, withInbox: Using<ImapFlow>): Channel {
  /** For each post, when to stop waiting for its receipt. 0 if the last attempt is known to have failed. */
  const receiptsDue = new Map<string, number>();
  return {
    gapMs: 1000,
    async send({ thread, address, text, key }) {
      const { to, subject, references }: Address = JSON.parse(address ?? "{}");
      const mail = {
        ...{ from: own, to: { name: "", address: to }, bcc: own, text: `${text.trimEnd()}\n`, html: htmlOf(text) },
        subject: /^re:/i.test(subject) ? subject : `Re: ${subject}`,
        messageId: messageIdOf(key, thread, own),
        inReplyTo: references.at(-1),
        references: markedReferences(references, key, thread, own),
        // Exchange ignores Auto-Submitted and reads X-Auto-Response-Suppress.
        headers: { "Auto-Submitted": "auto-replied", "X-Auto-Response-Suppress": "All", [RECEIPT_HEADER]: key },
      };
      receiptsDue.set(key, 0);
      const sending = withSmtp((smtp) => {
        // The mail's stream is read only after signing in. Until then, the server can't have accepted the mail.
        smtp.use("stream", ({ message }, done) => {
          message.processFunc((stream) => {
            receiptsDue.delete(key);
            return stream;
          });
          done();
        });
        return smtp.sendMail(mail);
      });
      const { rejectedErrors = [] } = await sending.catch((error) => {
        const { responseCode, code } = SmtpFailure.safeParse(error).data ?? {};
        if (responseCode && responseCode >= 500 && code !== "EAUTH") throw new Refusal(messageOf(error));
        // An error code from the server means that it did not accept the mail.
        if (responseCode) receiptsDue.set(key, 0);
        throw error;
      });
      // If only the agent's own copy went out, a retry would find that receipt and treat the mail as sent.
      const rejected = rejectedErrors.find(({ recipient }) => recipient !== own);
      if (rejected) throw new Refusal(messageOf(rejected));
    },
    async wasSent({ thread, key }) {
      const due = receiptsDue.get(key) ?? Date.now() + RECEIPT_MS;
      receiptsDue.set(key, due);
      const isFound = await withInbox((imap) => findReceipt(imap, key, messageIdOf(key, thread, own)));
      if (!isFound && Date.now() < due) throw new Error("The last attempt may have got through. Waiting for its copy.");
      receiptsDue.delete(key);
      return isFound;
    },
  };
}

async function findReceipt(imap: ImapFlow, key: string, messageId: string): Promise<boolean> {
  if (await hasReceipt(imap, key, messageId)) return true;
  for (const { path, specialUse = "" } of await imap.list()) {
    if (!RECEIPT_FOLDERS.includes(specialUse)) continue;
    await imap.mailboxOpen(path, { readOnly: true });
    if (await hasReceipt(imap, key, messageId)) return true;
  }
  return false;
}

/** Searches in two ways, because Microsoft replaces a mail's id and not every server can search a custom header. */
async function hasReceipt(imap: ImapFlow, key: string, messageId: string): Promise<boolean> {
  const count = imap.mailbox ? imap.mailbox.exists : 0;
  if (count === 0) return false;
  const found = await imap.search({ header: { "message-id": messageId } });
  if (found && found.length > 0) return true;
  const newest = await imap.fetchAll(`${Math.max(1, count - RECEIPTS_SEARCHED + 1)}:*`, { headers: [RECEIPT_HEADER] });
  return newest.some(({ headers }) => headers?.includes(key));
}
