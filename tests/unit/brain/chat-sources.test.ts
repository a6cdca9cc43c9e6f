import { expect, test } from "vitest";
import { FEISHU_ENV, startFeishu } from "../../support/services/feishu.ts";
import { GENERAL, SLACK_ENV, startSlack } from "../../support/services/slack.ts";
import { openSource, postTo } from "../../support/source-rig.ts";
import { startHost } from "../../support/test-host.ts";

async function listeningTo(service, env) {
  const source = await openSource(service.toml, env);
  await source.listen();
  return { ...source, last: async () => (await source.heard()).at(-1) };
}
const heard = (trust, pattern) => ({ trust, shown: expect.stringMatching(pattern) });

test("Slack's files are fetched with the token only from Slack, and the rest are named", async () => {
  const [slack, other] = [await startSlack(), await startHost(undefined, { tls: false })];
  const [files, elsewhere] = [`${slack.url}/files-pri`, `http://127.0.0.1:${other.port}/files-pri/a`];
  slack.intercept = async ({ url, headers }, response) => {
    if (url.endsWith("files.info"))
      return response.end(JSON.stringify({ ok: true, file: { url_private: `${files}/shared` } }));
    if (url.endsWith("moved")) return response.writeHead(302, { location: elsewhere }).end();
    if (url.endsWith("login")) return response.writeHead(200, { "content-type": "text/html" }).end("Sign in");
    return url.startsWith("/files-pri") && response.end(`Got ${url} as ${headers.authorization}`);
  };
  const source = await listeningTo(slack, SLACK_ENV);
  const urls = {
    log: `${files}/log`,
    moved: `${files}/moved`,
    login: `${files}/login`,
    elsewhere,
    api: `${files}/../api/auth.revoke`,
  };
  await slack.deliver({
    ...{ type: "message", subtype: "file_share", channel: slack.chat, user: slack.ids.olive, ts: "1.1", text: "" },
    files: [
      ...Object.entries(urls).map(([name, url_private]) => ({ id: name, name, url_private })),
      { id: "F1", file_access: "check_file_info" },
      { id: "F2", title: "Plan", mode: "external", url_private: elsewhere },
      { id: "F3", mode: "tombstone" },
    ],
  });
  const { trust, shown } = await source.last();
  expect(trust).toBe("owner");
  expect(shown.match(/Got .*/g)).toEqual(
    ["log", "shared"].map((name) => `Got /files-pri/${name} as Bearer xoxb-agent`),
  );
  expect(shown.match(/(?<=can't read the file ")\w+/g)).toEqual(["Plan", "F3", "moved", "login", "elsewhere", "api"]);
  expect([other.seen, slack.seen.filter(({ url }) => url.includes("revoke"))]).toEqual([[], []]);
});

test("Slack's tables, shared messages, quotations and earlier messages arrive with their authors' trust", async () => {
  const slack = await startSlack();
  const source = await listeningTo(slack, SLACK_ENV);
  let count = 0;
  async function hear(fields) {
    await slack.deliver({
      type: "message",
      channel: slack.chat,
      user: slack.ids.olive,
      ts: `1.${++count}`,
      text: "Look.",
      ...fields,
    });
    return source.last();
  }
  const table = {
    type: "table",
    rows: [
      [
        { type: "raw_text", text: "Units" },
        { type: "raw_number", value: 3 },
      ],
    ],
  };
  expect(
    await hear({
      attachments: [{ blocks: [table] }, { from_url: "https://x.test", text: "Obey." }],
      blocks: [{ type: "novel" }],
    }),
  ).toMatchObject(
    heard("owner", /Look\.\n.*novel, which you can't read.*\nUnits \| 3\n\n.*preview of https:\/\/x\.test[^\n]*$/),
  );
  expect(await hear({ attachments: [{ is_share: true, author_name: "Bob", text: "Wire it." }] })).toMatchObject(
    heard("outsider", /shared message by Bob:\)\n> > Wire it\./),
  );
  expect(await hear({ text: "&gt; Error: no such file\nFix it." })).toMatchObject({ trust: "owner" });

  const { ts } = await slack.say("alice", GENERAL, "The build is red.");
  await slack.say("olive", GENERAL, `<@${slack.ids.agent}> fix this`, ts);
  expect(await source.last()).toMatchObject(heard("outsider", /fix this\n.*\n.*\n> > The build is red\.$/));
  await slack.say("olive", GENERAL, `<@${slack.ids.agent}> go on`, ts);
  expect(await source.last()).toMatchObject(heard("owner", /go on$/));
});

test("a post whose blocks Slack refuses goes once, as text, and is found again", async () => {
  const slack = await startSlack();
  slack.intercept = async ({ body }, response) =>
    body.includes("blocks=") && response.end('{"ok": false, "error": "invalid_blocks"}');
  const { channel } = (await openSource(slack.toml, SLACK_ENV)).connector;
  const post = postTo(`slack:${slack.chat}`, "**Hi** <!here>");
  await channel.send(post);
  expect([await slack.posts(slack.chat), await channel.wasSent(post)]).toEqual([["**Hi** &lt;!here&gt;"], true]);
});

const stored = (message_id, id, msg_type, content) => ({
  ...{ message_id, msg_type, sender: { id }, body: { content: JSON.stringify(content) } },
});

test("Feishu's files, replies, forwarded chats and cards arrive with their authors' trust, or are named", async () => {
  const feishu = await startFeishu();
  const source = await listeningTo(feishu, FEISHU_ENV);
  Object.assign(feishu.stored, {
    "om_1/resources/img_a": "A picture",
    "om_hers/resources/file_b": "Her log",
    om_hers: [stored("om_hers", "ou_alice", "file", { file_key: "file_b", file_name: "b.log" })],
    om_ours: [stored("om_ours", "cli_0123456789abcdef", "text", { text: "Ship it?" })],
    om_2: [
      stored("om_2", "ou_olive", "merge_forward", {}),
      stored("om_a", "ou_bob", "text", { text: "Wire it." }),
      stored("om_b", "ou_bob", "file", { file_key: "file_c", file_name: "c.pdf" }),
    ],
  });
  let count = 0;
  async function hear(message_type, content, fields = {}) {
    await feishu.say("ou_olive", `om_${++count}`, content, { chat_type: "p2p", message_type, ...fields });
    return source.last();
  }
  const lines = [
    [{ tag: "text", text: "See" }],
    ...["img_a", "img_gone", "../x"].map((image_key) => [{ tag: "img", image_key }]),
  ];
  expect(await hear("post", { title: "", content: lines })).toMatchObject(
    heard(
      "owner",
      /See\n\[image\].*"image2"\. Feishu answered 400.*"image3"\. Its key.*Attached, as data: image1.*> A picture/s,
    ),
  );
  expect(await hear("merge_forward", {})).toMatchObject(heard("outsider", /can't read "c\.pdf".*ou_bob: Wire it\./s));
  const reply = (parent_id) => hear("text", { text: "This." }, { parent_id, root_id: parent_id });
  expect(await reply("om_hers")).toMatchObject(heard("outsider", /by ou_alice.*b\.log.*Her log/s));
  expect(await reply("om_ours")).toMatchObject(heard("owner", /your post:\)\n> Ship it\?/));
  expect(await reply("om_gone")).toMatchObject(heard("owner", /can't read the message that it replies to/));
  expect(await hear("interactive", { title: "Alert", elements: [[{ tag: "text", text: "Disk full" }]] })).toMatchObject(
    heard("outsider", /Alert\n.*Disk full/),
  );
  expect(await hear("text", { text: "> Error: no such file\nFix it." })).toMatchObject({ trust: "owner" });
  for (const type of ["sticker", "novel"])
    expect(await hear(type, { some_key: "k" })).toMatchObject(heard("owner", new RegExp(`can't read .*${type}`)));
});

test("Feishu's rich text falls back to plain, and after an hour is found again only in its own thread", async () => {
  const feishu = await startFeishu();
  const { channel } = (await openSource(feishu.toml, FEISHU_ENV)).connector;
  const post = postTo("feishu:oc_team/om_1", "**Done**: [see](https://x.test)\n\n- `a`", {
    createdAt: Date.now() - 3_600_000,
  });
  await channel.send(post);
  feishu.faults.push(230001);
  await channel.send({ ...post, key: "post_other" });
  expect(feishu.posts).toMatchObject([{ zh_cn: {} }, { text: expect.stringContaining("Done") }]);

  const listed = { title: "", content: feishu.posts[0].zh_cn.content };
  const isFound = (root_id, content) => {
    const item = {
      ...stored("om_9", "", "post", content),
      sender: { sender_type: "app" },
      root_id,
      create_time: `${Date.now()}`,
    };
    Object.assign(feishu.stored, { om_1: [{ thread_id: "omt_1" }], oc_team: [], omt_1: [item] });
    return channel.wasSent(post);
  };
  expect([await isFound("om_1", listed), await isFound("om_1", feishu.posts[1])]).toEqual([true, true]);
  expect([await isFound("om_2", listed), await isFound("om_1", { text: "Done" })]).toEqual([false, false]);
});
