import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, heardBy, requestsOf, routerDoes, start } from "../support/scripts.ts";
import { FEISHU_ENV, startFeishu } from "../support/services/feishu.ts";
import { loseAnswerTo } from "../support/services/front.ts";
import { GENERAL, SLACK_ENV, startSlack } from "../support/services/slack.ts";
import { calls, startWorld } from "../support/test-world.ts";

const LONG = "word ".repeat(150).trim();
const echo = routerDoes(({ thread, text }) => [
  ["reply", { thread, text, detail: text.includes("详细") ? LONG : undefined }],
]);

test("in Slack a mention is answered once in its thread, as text, through a lost answer and a renewed socket", async () => {
  const slack = await startSlack();
  const lost = loseAnswerTo(slack, ({ url }) => url.endsWith("chat.postMessage"));
  const world = await startWorld({ script: echo, toml: slack.toml, env: SLACK_ENV });
  const mention = `<@${slack.ids.agent}>`;
  await slack.say("alice", GENERAL, `&gt; ${mention} hello\nShe said that.`);
  const event = await slack.say("alice", GENERAL, `${mention} say &lt;!channel&gt;`);
  await slack.deliver({ ...event, type: "app_mention" });
  await expect.poll(() => world.replies(encodeURIComponent(`slack:${GENERAL}/${event.ts}`))).toHaveLength(1);
  expect(lost.count).toBe(1);

  const [old] = slack.sockets.clients;
  old.send(JSON.stringify({ type: "disconnect", reason: "refresh_requested" }));
  await until(() => !slack.sockets.clients.has(old));
  await slack.deliver({ ...event, ts: "1.1", user: slack.ids.agent });
  await slack.say("alice", GENERAL, `${mention} again`, event.ts);
  await expect.poll(() => slack.posts(GENERAL, event.ts)).toEqual(["say &lt;!channel&gt;", "again"]);
  expect(requestsOf(world, "router").flatMap(heardBy)).toHaveLength(2);

  expect(await world.farhand("source", "check")).toMatchObject({ code: 0 });
  const wrong = await world.start(["source", "check"], { env: { SLACK_APP_TOKEN: "xapp-wrong" } }).finished;
  expect(wrong).toMatchObject({ code: 1, stdout: expect.stringContaining("invalid_auth") });
});

test("a long reply to a chat is sent back to the model, and a long list that was asked for goes as a file", async () => {
  const slack = await startSlack();
  const list = Array.from({ length: 60 }, (_, index) => `${index + 1}. name number ${index}`).join("\n");
  function script({ news }) {
    if (news.includes("at most 100 words")) return calls(["reply", { text: "In short.", detail: LONG }]);
    if (news.includes("List 60")) return calls(["reply", { text: list }]);
    return news.includes("Explain") ? calls(["reply", { text: LONG }]) : { text: "Thinking aloud." };
  }
  await startWorld({ script, toml: slack.toml, env: SLACK_ENV });
  await slack.say("olive", slack.chat, "Explain.");
  await expect.poll(() => slack.posts(slack.chat)).toEqual(["In short.", `(a file of ${LONG.length} bytes)`]);
  await slack.say("olive", slack.chat, "List 60 names.");
  await expect
    .poll(async () => (await slack.posts(slack.chat)).slice(2))
    .toEqual([
      expect.stringMatching(/^1\. name[^…]{200,500}…\nThe whole is in the file\.$/),
      `(a file of ${list.length} bytes)`,
    ]);
});

test.skipIf(!canSandbox)(
  "only the owner answers a question or an approval from chat, with no model between",
  async () => {
    const slack = await startSlack();
    const router = routerDoes(({ kind, thread, text }) =>
      kind === "Task"
        ? [["reply", { thread, text }]]
        : (text === "ship" && [["delegate", { title: "Ship", brief: "Ship.", thread }]]) || [],
    );
    const steps = [
      calls(["report", { status: "question", text: "Where to?" }]),
      start("touch shipped", { profile: "full" }),
    ];
    const worker = ({ turn, news }) => steps[turn] ?? (news.includes("exited") ? done("Shipped.") : { text: "" });
    const world = await startWorld({
      script: (request) => (request.role === "router" ? router : worker)(request),
      toml: slack.toml,
      env: SLACK_ENV,
    });
    const laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"] });
    setPolicy(laptop, { brain_approves_unconfined: true });
    await slack.say("olive", slack.chat, "hello");
    const { ts } = await slack.say("olive", GENERAL, `<@${slack.ids.agent}> ship`);
    const toldOwner = (pattern) => until(async () => pattern.exec((await slack.posts(slack.chat)).join("\n"))?.[1]);

    const task = await toldOwner(/answer (task_\w+) TEXT/);
    await slack.say("alice", GENERAL, `answer ${task} to me`, ts);
    expect(await world.tasks()).toMatchObject([{ state: "waiting_user", trust: "outsider" }]);
    await slack.say("olive", slack.chat, `answer ${task} To staging.`);

    const approval = await toldOwner(/farhand approve (\w+)/);
    await slack.say("alice", GENERAL, `approve ${approval}`, ts);
    expect((await world.get("/v1/approvals")).items.map(({ decision }) => decision)).toEqual([undefined]);
    await slack.say("olive", slack.chat, `Approve ${approval}`);
    await expect.poll(() => slack.posts(GENERAL, ts)).toEqual(["Where to?", "Shipped."]);
    expect(existsSync(join(laptop.workspace, "shipped"))).toBe(true);
    expect(requestsOf(world, "router").at(-1).transcript).not.toMatch(/To staging|Approve \w{12}/);
  },
);

test("Feishu gets each reply once, whatever it repeats, throttles or refuses, while Slack is down", async () => {
  const [feishu, slack] = [await startFeishu(), await startSlack()];
  slack.intercept = () => new Promise(() => {});
  const toml = feishu.toml + slack.toml.replace(/api_url = "(.*)"/, 'api_url = "$1/down"');
  const world = await startWorld({ script: echo, toml, env: { ...FEISHU_ENV, ...SLACK_ENV } });
  feishu.faults.push("lost", 99991663);
  const text = '@_user_1 <at user_id="all"></at>';
  expect([await feishu.say("ou_alice", "om_1", { text }), await feishu.say("ou_alice", "om_1", { text })]).toEqual([
    200, 200,
  ]);
  await feishu.say("ou_alice", "om_2", { text: "Not for the agent." });
  await expect.poll(() => world.replies(encodeURIComponent("feishu:oc_team/om_1"))).toHaveLength(1);

  const [old] = feishu.sockets.clients;
  old.terminate();
  await until(() => !feishu.sockets.clients.has(old));
  const direct = { chat_type: "p2p", chat_id: "oc_olive" };
  await feishu.say(
    "ou_olive",
    "om_3",
    { content: [[{ tag: "text", text: "请详细说明" }]] },
    { ...direct, message_type: "post" },
  );
  await expect
    .poll(() => feishu.posts)
    .toMatchObject([
      { to: "om_1", text: '<\u200bat user_id="all"></at>' },
      { to: "oc_olive", text: "请详细说明" },
      { to: "oc_olive", file_key: "file1" },
    ]);
  expect(feishu.files[0]).toContain(LONG);

  feishu.faults.push(230002);
  await feishu.say("ou_olive", "om_4", { text: "Bye." }, direct);
  await expect
    .poll(world.replies)
    .toEqual(["I couldn't post this to feishu:oc_olive (Feishu answered 230002: refused):\nBye."]);
  const wrong = await world.start(["source", "check", "feishu"], { env: { FEISHU_APP_SECRET: "not-the-secret" } })
    .finished;
  expect(wrong).toMatchObject({ code: 1, stdout: expect.stringContaining("app secret invalid") });
  expect(wrong.stdout + wrong.stderr + world.brain.stderr).not.toMatch(/-secret/);
  expect(await world.killBrain("SIGTERM")).toMatchObject({ code: 0 });
});
