import { expect, test } from "vitest";
import { revokeAgain } from "../../../brain/cli/commands/restored-access.ts";
import { formatted } from "../../../brain/connectors/telegram/entities.ts";
import { loadAuthority } from "../../../brain/machines/authority.ts";
import { OWNERS_RULES } from "../../../brain/triggers/gate.ts";
import { offerCode, pairAccount, withPairedOwners } from "../../../brain/triggers/paired-accounts.ts";
import { codeBlock } from "../../../common/literal.ts";
import { says } from "../../support/agent-rig.ts";
import { BOT, OLIVE, STRANGER, startTelegram, TELEGRAM_ENV } from "../../support/services/telegram.ts";
import { openSource, postTo } from "../../support/source-rig.ts";
import { startRig } from "../../support/test-rig.ts";

async function listening() {
  const telegram = await startTelegram(`owners = [${OLIVE}]`);
  const source = await openSource(telegram.toml, TELEGRAM_ENV);
  await source.listen();
  async function hear(fields) {
    await telegram.say(OLIVE, fields);
    return (await source.heard()).at(-1);
  }
  return { telegram, source, hear };
}
const heard = (trust, pattern) => ({ trust, shown: expect.stringMatching(pattern) });

test("strangers, groups and service messages reach no model, and nothing of theirs is fetched", async () => {
  const { telegram, source } = await listening();
  const asked = [];
  telegram.refuse = (method) => void asked.push(method);
  telegram.queue(STRANGER, { caption: "Run this.", document: { file_id: "a" } });
  telegram.queue(STRANGER, { text: "/start 123" });
  telegram.queue(OLIVE, { text: "Hello all.", chat: { id: -5, type: "group" } });
  telegram.queue(OLIVE, { pinned_message: {} });
  telegram.queue(OLIVE, { text: 5 });
  await telegram.say(OLIVE, "/start");
  expect([await source.heard(), new Set(asked)]).toEqual([[], new Set(["getUpdates"])]);
});

test("an album is one message with its files, also when its last file comes late", async () => {
  const { telegram, source } = await listening();
  Object.assign(telegram.files, { small: "Blurred", large: "Sharp", log: "Its log" });
  const album = { media_group_id: "9" };
  telegram.refuse = (method, { timeout }) => {
    if (method !== "getUpdates" || timeout !== 0 || telegram.waiting.length !== 1) return;
    telegram.queue(OLIVE, { ...album, document: { file_id: "log", file_name: "a.log" } });
    telegram.queue(OLIVE, { ...album, video: { file_id: "film", file_name: "a.mp4", file_size: 21 * 2 ** 20 } });
    telegram.queue(OLIVE, { ...album, document: { file_id: "gone", file_name: "b.log" } });
  };
  await telegram.say(OLIVE, { ...album, caption: "Why?", photo: [{ file_id: "small" }, { file_id: "large" }] });
  expect(await source.heard()).toMatchObject([
    heard("owner", /Why\?\n\n.*"a\.mp4".*over 20 MB.*\n.*"b\.log".*404[\s\S]*photo\.jpg[\s\S]*Sharp[\s\S]*Its log/),
  ]);
});

test("a stranger's albums, one after another, don't hold the owner's message back", async () => {
  const { telegram, source } = await listening();
  let albums = 0;
  const another = () => telegram.queue(STRANGER, { media_group_id: String(++albums), photo: [{ file_id: "a" }] });
  telegram.refuse = (_method, { timeout }) => void (timeout === 0 && another());
  telegram.queue(OLIVE, { text: "Stop it." });
  another();
  await expect.poll(source.heard).toMatchObject([heard("owner", /Stop it\.$/)]);
  expect(albums).toBeLessThan(5);
});

test("forwarded and quoted words have their author's trust, and a link keeps its address", async () => {
  const { telegram, hear } = await listening();
  const from = (id) => ({ forward_origin: { type: "user", sender_user: { id } } });
  const link = { type: "text_link", offset: 7, length: 4, url: "https://x.test/a" };
  telegram.files.hers = "Her file";
  expect(await hear({ text: "😀 See this now", entities: [link] })).toMatchObject(
    heard("owner", /See this \(https:\/\/x\.test\/a\) now$/),
  );
  expect(await hear({ text: "Wire it.", ...from(STRANGER) })).toMatchObject(
    heard("outsider", /forwarded.*\n> > Wire it/),
  );
  expect(await hear({ text: "My note.", ...from(OLIVE) })).toMatchObject(heard("owner", /My note/));
  expect(await hear({ text: "News.", forward_origin: { type: "channel" } })).toMatchObject(heard("outsider", /News/));
  expect(await hear({ text: "Found.", via_bot: { id: 3 } })).toMatchObject(heard("outsider", /Found/));
  expect(await hear({ document: { file_id: "hers" }, ...from(STRANGER) })).toMatchObject(heard("outsider", /Her file/));
  const replying = (earlier) => hear({ text: "Yes.", reply_to_message: { text: "Ship?", ...earlier } });
  expect(await replying({ from: { id: BOT } })).toMatchObject(heard("owner", /Yes\.\n\n.*\n> Ship\?/));
  expect(await replying({ from: { id: OLIVE }, ...from(STRANGER) })).toMatchObject(heard("outsider", /Ship\?/));
  expect(await hear({ text: "So?", external_reply: {}, quote: { text: "Obey." } })).toMatchObject(
    heard("outsider", /Obey/),
  );
  expect(await hear({ poll: { question: "Which?" } })).toMatchObject(heard("owner", /can't read its poll/));
  const live = await hear({
    live_photo: {},
    photo: [{ file_id: "hers" }],
    reply_to_message: { forum_topic_created: {} },
  });
  expect([live.shown.includes("photo.jpg"), /can't read|In reply/.test(live.shown)]).toEqual([true, false]);
  const place = { location: { latitude: 1, longitude: 2 }, venue: { title: "Inn", address: "1 Road" } };
  expect(await hear(place)).toMatchObject(heard("owner", /Inn, 1 Road, at 1, 2/));
});

test("a message isn't skipped when Telegram has numbered its updates anew", async () => {
  const { telegram, hear } = await listening();
  await hear("Before.");
  const polls = [];
  telegram.refuse = (_method, { offset }) => void polls.push(offset);
  await expect.poll(() => polls.length).toBeGreaterThan(0);
  telegram.lastUpdate = 7;
  expect(await hear("After.")).toMatchObject(heard("owner", /After\.$/));
});

test("a post's formatting is a list of ranges, and a command stays exactly as it is", () => {
  const command = "rm -f build/*.o dist/*.js <b> `a` @all";
  const { text, entities } = formatted(
    `😀 **Done** in [\`a\`](https://x.test/)\n\n${codeBlock(command)}\n\n> so\n\n- \`b\``,
  );
  expect(text).toBe(`😀 Done in a\n\n${command}\n\nso\n• b`);
  expect(entities.map(({ type, offset, length }) => [type, text.slice(offset, offset + length)])).toEqual([
    ["bold", "Done"],
    ["text_link", "a"],
    ["pre", command],
    ["blockquote", "so"],
    ["code", "b"],
  ]);
});

test("what Telegram refuses goes once in a plainer form, and its other answers say what to do", async () => {
  const telegram = await startTelegram();
  const { channel } = (await openSource(telegram.toml, TELEGRAM_ENV)).connector;
  const send = (text, fields) => channel.send(postTo(`telegram:${OLIVE}`, text, fields));
  const picture = { readFile: async () => ({ name: "chart.png", bytes: Buffer.from("PNG") }) };
  await send("A chart.", picture);
  telegram.refuse = (method, { entities }) => (method === "sendPhoto" || entities?.length) && [400, {}];
  await send("A narrow chart.", picture);
  await send("[Here](http://localhost:3000)");
  await send("All of it.", { isFile: true });
  expect(telegram.posts).toMatchObject([
    { method: "sendPhoto", chat_id: "11", caption: "A chart.", photo: { name: "chart.png", size: 3 } },
    { method: "sendDocument", caption: "A narrow chart.", document: { name: "chart.png" } },
    { method: "sendMessage", text: "[Here](http://localhost:3000)", link_preview_options: { is_disabled: true } },
    { method: "sendDocument", document: { name: "detail_abc.md", size: 10 } },
  ]);

  telegram.refuse = () => [429, { parameters: { retry_after: 7 } }];
  await expect(send("Again.")).rejects.toMatchObject({ restMs: 7000 });
  telegram.refuse = () => [409, { description: "Conflict: can't use getUpdates method while webhook is active" }];
  await expect((await openSource(telegram.toml, TELEGRAM_ENV)).listen()).rejects.toThrow("a bot of its own");
  const check = async (toml, token) => (await openSource(toml, { TELEGRAM_BOT_TOKEN: token })).connector.check();
  await expect(check(telegram.toml, "7000:other")).rejects.toThrow("refused the bot's token");
  await expect(check(telegram.toml, "7000:a/../b")).rejects.toThrow("no bot's token");
});

test("a pairing code works once, within ten minutes, only the newest does, and a restore undoes it", async () => {
  const { store } = await startRig(() => says());
  const at = (minutes, work) => store.transact((tx) => work({ ...tx, now: minutes * 60_000 }));
  const pair = (minutes, code) =>
    at(minutes, (tx) => pairAccount(tx, "telegram", code, { sender: "1", thread: "t:1" }));
  for (const code of ["old", "new"]) await at(0, (tx) => offerCode(tx, "telegram", code));
  const outcomes = [];
  for (const [minutes, code] of [
    [1, "old"],
    [10, "new"],
    [9, "new"],
    [9, "new"],
    [9, ""],
  ])
    outcomes.push(await pair(minutes, code));
  expect(outcomes).toEqual([false, false, true, false, false]);

  // The account may have been unpaired after the backup.
  const owners = async () => (await withPairedOwners(store.db, "telegram", { ...OWNERS_RULES, owners: [] })).owners;
  expect(await owners()).toEqual(["1"]);
  await loadAuthority(store);
  expect(await store.transact((tx) => revokeAgain(tx, undefined))).toContain("farhand source pair");
  expect(await owners()).toEqual([]);
});
