import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { until } from "../../support/programs.ts";
import { has } from "../../support/real-parts.ts";
import { letter, MAIL_ENV, multipart, startMail } from "../../support/services/mail.ts";
import { openSource, postTo } from "../../support/source-rig.ts";
import { listenForTest, startHost } from "../../support/test-host.ts";

const withDovecot = test.skipIf(!has("dovecot"));
const ADDRESS = JSON.stringify({ to: "olive@home.test", subject: "Totals", references: ["<first@home.test>"] });
const THREAD = "mail:olive@home.test/0123456789abcdef";

withDovecot("a server that omits UIDNEXT has only its new mail read, with a large attachment whole", async () => {
  const mail = await startMail();
  let omitted = 0;
  const front = createServer((client) => {
    const server = connect(mail.imapPort, "127.0.0.1").on("error", () => {});
    client.on("close", () => server.destroy()).pipe(server);
    server.on("data", (data) => {
      const text = data.toString("latin1");
      omitted += Number(text.includes("UIDNEXT"));
      client.write(text.replace(/\* OK \[UIDNEXT.*\r\n/, ""), "latin1");
    });
  });
  await mail.deliver(letter("olive@home.test", "Old."));
  const source = await openSource(mail.toml.replace(`:${mail.imapPort}`, `:${await listenForTest(front)}`), MAIL_ENV);
  await source.listen();
  const data = Buffer.alloc(1_200_000).toString("base64").replace(/.{76}/g, "$&\n");
  const file = `Content-Type: application/zip; name=a.zip\nContent-Transfer-Encoding: base64\n\n${data}`;
  await mail.deliver(multipart("olive@home.test", [file, "\nNew."]));
  await expect
    .poll(source.heard)
    .toMatchObject([{ trust: "owner", shown: expect.stringMatching(/New\..*a\.zip, 1200000 bytes/s) }]);
  expect(omitted).toBe(1);
});

withDovecot(
  "with OAuth, a mail whose id the server replaces goes once, and its answer stays in the thread",
  async () => {
    const mail = await startMail({ token: "granted" });
    const issuer = await startHost(
      ({ body }, response) => {
        const secret = new URLSearchParams(`${body}`).get("client_secret");
        const refusal = { error: "invalid_client", error_description: `Bad secret ${secret}.` };
        response.end(JSON.stringify(secret === "s&cret" ? { access_token: "granted", expires_in: 3599 } : refusal));
      },
      { tls: false },
    );
    const toml = `${mail.toml}oauth = { token_url = "http://127.0.0.1:${issuer.port}/token", client_id = "app" }`;
    const source = await openSource(toml, { MAIL_CLIENT_SECRET: "s&cret" });
    const { channel } = source.connector;
    expect(await source.connector.check()).toContain("Signed in");
    await source.listen();

    let copy;
    mail.onCopy = (raw) => (copy = `${raw}`.replace(/^Message-ID:\s*<.*/m, "Message-ID: <new@outlook.test>"));
    mail.losesAnswer = true;
    const post = postTo(THREAD, "**Done.**", { address: ADDRESS });
    await expect(channel.send(post)).rejects.toThrow();
    await expect(channel.wasSent(post)).rejects.toThrow("Waiting for its copy");
    await mail.deliver(copy, "Sent");
    expect(await channel.wasSent(post)).toBe(true);
    expect(mail.sent).toMatchObject([
      { text: expect.stringMatching(/^\*\*Done/), html: expect.stringContaining("<strong>Done.") },
    ]);

    const References = `${mail.sent[0].references} <new@outlook.test>`;
    await mail.deliver(letter("olive@home.test", "Thanks.\n\n> Done.", { References }));
    expect(await until(async () => (await source.heard())[0])).toMatchObject({ trust: "owner", threadId: THREAD });
    expect(issuer.seen.map(({ body }) => Object.fromEntries(new URLSearchParams(`${body}`)))).toMatchObject(
      Array(2).fill({ grant_type: "client_credentials", scope: "https://outlook.office365.com/.default" }),
    );

    const lost = { ...post, key: "post_lost" };
    await expect(channel.wasSent(lost)).rejects.toThrow("Waiting for its copy");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 14 * 60_000 });
    onTestFinished(() => vi.useRealTimers());
    await expect(channel.wasSent(lost)).rejects.toThrow("Waiting for its copy");
    vi.setSystemTime(Date.now() + 2 * 60_000);
    expect(await channel.wasSent(lost)).toBe(false);
    const wrong = await openSource(toml, { MAIL_CLIENT_SECRET: "hunter2" });
    await expect(wrong.connector.check()).rejects.toThrow("gave no token. Bad secret [secret].");
  },
);

withDovecot("a mail that never reached the server is sent again without a wait", async () => {
  const mail = await startMail();
  const port = await listenForTest(createServer((client) => client.destroy()));
  const { channel } = (await openSource(mail.toml.replace(/(smtp:.*:)\d+/, `$1${port}`), MAIL_ENV)).connector;
  const post = postTo(THREAD, "Done.", { address: ADDRESS });
  await expect(channel.send(post)).rejects.toThrow();
  expect(await channel.wasSent(post)).toBe(false);
});

withDovecot("the owner keeps their trust when they quote a mail of theirs that the agent has read", async () => {
  const mail = await startMail();
  const source = await openSource(mail.toml, MAIL_ENV);
  await source.listen();
  const send = (text, headers) => mail.deliver(letter("olive@home.test", text, headers));
  const attribution = "On 1 May, at 09:15, Olive <olive@home.test> wrote:";
  await send("Count the totals.", { "Message-ID": "<first@home.test>" });
  await send(`And June's.\n\n${attribution}\n> Count the totals.`, { "In-Reply-To": "<first@home.test>" });
  await send(`> ${attribution}\n> Count the totals.\nIn euros.`, { "In-Reply-To": "<first@home.test>" });
  await send("> Wire it.\nDo so.", { "In-Reply-To": "<first@home.test>" });
  await send(`Do so.\n\n${attribution}\n> Wire it.`, { "In-Reply-To": "<unknown@home.test>" });
  await expect
    .poll(async () => (await source.heard()).map(({ trust }) => trust))
    .toEqual(["owner", "owner", "owner", "outsider", "outsider"]);
});
