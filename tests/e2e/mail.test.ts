import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { heardBy, routerDoes } from "../support/scripts.ts";
import { letter, MAIL_ENV, startMail } from "../support/services/mail.ts";
import { startWorld } from "../support/test-world.ts";

test.skipIf(!has("dovecot"))(
  "mail is answered once and in its thread, through a lost answer and a restart",
  async () => {
    const mail = await startMail();
    await mail.deliver(letter("alice@acme.test", "From before the agent's time."));
    const script = routerDoes(({ thread, text }) => [["reply", { thread, text: `Heard: ${text.split("\n").at(-1)}` }]]);
    const world = await startWorld({ script, toml: mail.toml, env: MAIL_ENV });
    expect((await world.farhand("source", "check")).stdout).toMatch(/mail +ok/);
    const triggers = async () => (await world.get("/v1/triggers")).items;
    await until(async () => {
      await mail.deliver(letter("alice@acme.test", "I am away.", { "Auto-Submitted": "auto-replied" }));
      return (await triggers()).length > 0;
    });

    mail.losesAnswer = true;
    const first = letter("alice@acme.test", "Ça va?", { "Message-ID": "<first@mail.test>" });
    await mail.deliver(first);
    const { thread } = await until(async () => (await triggers()).find(({ outcome }) => outcome === "replied"));
    await expect.poll(() => world.replies(encodeURIComponent(thread))).toHaveLength(1);
    expect(mail.sent).toMatchObject([
      { to: ["alice@acme.test"], subject: "Re: Totals", inReplyTo: "<first@mail.test>", text: "Heard: Ça va?\n" },
    ]);
    expect(mail.sent[0].headers).toContainEqual(
      expect.objectContaining({ key: "auto-submitted", value: "auto-replied" }),
    );

    await world.killBrain();
    await mail.deliver(first);
    await mail.deliver(letter("olive@home.test", "Forged.", { "Authentication-Results": "mx.acme.test; dmarc=fail" }));
    await mail.deliver(
      letter("alice@acme.test", "More.\n\nOn Monday, Agent wrote:\n> Heard", { "In-Reply-To": mail.sent[0].messageId }),
    );
    await world.startBrain();
    await expect.poll(() => mail.sent.map(({ text }) => text)).toEqual(["Heard: Ça va?\n", "Heard: More.\n"]);
    expect(world.model.requests.flatMap(heardBy).map((heard) => heard.thread)).toEqual([thread, thread]);
    const wrong = await world.start(["source", "check"], { env: { MAIL_PASSWORD: "wrong" } }).finished;
    expect(wrong).toMatchObject({ code: 1, stdout: expect.stringContaining("IMAP: Authentication failed") });
  },
);
