/** A real Dovecot with the agent's inbox, and an SMTP server that delivers the agent's own copies to it. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chownSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { ImapFlow } from "imapflow";
import PostalMime from "postal-mime";
import { SMTPServer } from "smtp-server";
import { onTestFinished } from "vitest";
import { startServer } from "../real-server.ts";

const AGENT = "agent@acme.test";
const PASSWORD = "pass word";
export const MAIL_ENV = { MAIL_PASSWORD: PASSWORD };

/** Dovecot serves no mail as root. */
function account() {
  const of = process.getuid() === 0 ? ["nobody"] : [];
  const id = (flag) =>
    execFileSync("id", [flag, ...of])
      .toString()
      .trim();
  return { uid: Number(id("-u")), gid: Number(id("-g")), user: id("-un"), group: id("-gn") };
}

function startDovecot(token) {
  const { uid, gid, user, group } = account();
  const argumentsFor = ({ port, folder, file }) => {
    chownSync(folder, uid, gid);
    const settings = `base_dir = ${folder}/run\nstate_dir = ${folder}/state\nlog_path = ${folder}/log
      protocols = imap\nlisten = 127.0.0.1\nssl = no\nauth_failure_delay = 0\nmail_location = maildir:${folder}/mail
      auth_mechanisms = ${token ? "xoauth2" : "plain"}
      default_internal_user = ${user}\ndefault_login_user = ${user}\ndefault_internal_group = ${group}\nfirst_valid_uid = 1
      passdb {\ndriver = passwd-file\nargs = ${file("users", `${AGENT}:{PLAIN}${token ?? PASSWORD}\n`)}\n}
      userdb {\ndriver = static\nargs = uid=${uid} gid=${gid} home=${folder}\n}
      service anvil {\nchroot =\n}
      service imap-login {\nchroot =\ninet_listener imap {\nport = ${port}\n}\ninet_listener imaps {\nport = 0\n}\n}\n`;
    return ["-F", "-c", file("dovecot.conf", settings)];
  };
  return startServer("dovecot", argumentsFor, { uid, gid, signal: "SIGTERM" });
}

let letters = 0;

/** As the agent's provider would leave it in the inbox. */
export function letter(from, text, headers = {}) {
  const all = {
    "Authentication-Results": `mx.acme.test; spf=pass; dmarc=pass (p=REJECT) header.from=${from.split("@")[1]}`,
    ...{ From: from, To: AGENT, Subject: "Totals", "Message-ID": `<${++letters}@mail.test>` },
    ...headers,
  };
  const lines = Object.entries(all).flatMap(([name, values]) => [values].flat().map((value) => `${name}: ${value}`));
  return Buffer.from([...lines, "", ...text.split("\n")].join("\r\n"));
}

/** Each part is its headers, an empty line and its content. */
export const multipart = (from, parts) =>
  letter(from, `${parts.map((part) => `--part\n${part}\n`).join("")}--part--`, {
    "Content-Type": "multipart/mixed; boundary=part",
  });

/** With `token`, both servers take that OAuth token and no password. */
export async function startMail({ token = undefined } = {}) {
  const { port } = await startDovecot(token);
  async function deliver(raw, folder = "INBOX") {
    const imap = new ImapFlow({
      host: "127.0.0.1",
      port,
      secure: false,
      auth: token ? { user: AGENT, accessToken: token } : { user: AGENT, pass: PASSWORD },
      logger: false,
    });
    await imap.connect();
    if (folder !== "INBOX") await imap.mailboxCreate(folder);
    await imap.append(folder, raw);
    await imap.logout();
  }
  /** With `losesAnswer`, the next mail is taken but the sender never hears so. `onCopy` gets the agent's own copy. */
  const mail = { deliver, onCopy: deliver, imapPort: port, sent: [], losesAnswer: false };
  const smtp = new SMTPServer({
    ...{ allowInsecureAuth: true, disabledCommands: ["STARTTLS"], disableReverseLookup: true, closeTimeout: 1 },
    authMethods: token ? ["XOAUTH2"] : ["PLAIN", "LOGIN"],
    onAuth: ({ username, password, accessToken }, _session, done) =>
      done((token ? accessToken === token : password === PASSWORD) ? null : new Error("Wrong password"), {
        user: username,
      }),
    async onData(stream, { envelope }, done) {
      const raw = await buffer(stream);
      const to = envelope.rcptTo.map(({ address }) => address);
      if (to.includes(AGENT)) await mail.onCopy(raw);
      mail.sent.push({ ...(await PostalMime.parse(raw)), to: to.filter((address) => address !== AGENT) });
      if (!mail.losesAnswer) return done();
      mail.losesAnswer = false;
      for (const connection of smtp.connections) connection.close();
    },
  });
  smtp.on("error", () => {});
  await once(smtp.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => new Promise((resolve) => smtp.close(resolve)));
  const toml = `[sources.mail]\naddress = "${AGENT}"\nimap_url = "imap://127.0.0.1:${port}"\nsmtp_url = "smtp://127.0.0.1:${smtp.server.address().port}"
authenticated_by = "mx.acme.test"\nallow = ["*@acme.test"]\nowners = ["olive@home.test"]\n`;
  return Object.assign(mail, { toml });
}
