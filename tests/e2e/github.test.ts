import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import events from "@octokit/webhooks-examples";
import { describe, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, requestsOf, routerDoes, start } from "../support/scripts.ts";
import { loseAnswerTo } from "../support/services/front.ts";
import { commentBy, GITHUB_ENV, githubToml, sendHook, sign, startGitHub } from "../support/services/github.ts";
import { GENERAL, SLACK_ENV, startSlack } from "../support/services/slack.ts";
import { HOST_CERTIFICATE, startGitHost } from "../support/test-host.ts";
import { setSecret } from "../support/test-secrets.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { scratchFolder } from "../unit/daemon/scratch.ts";

const PUSH_TOKEN = "test_push_7Qm2xVb9Lk4Rz8Tn1Wc6";
const ANSWER = "## Problem\nTax was added twice.\n## Change\nOnce.\n## Checks\nThey pass.";
const triggersOf = async (world, query = "") => (await world.get(`/v1/triggers${query}`)).items.reverse();
const echo = routerDoes(({ thread, text }) => [["reply", { thread, text: `Heard: ${text.split("\n")[0]}` }]]);
const isComment = ({ method, url }) => method === "POST" && url.endsWith("/comments");

describe.skipIf(!canSandbox)("a colleague's mention", () => {
  test.each(["webhooks", "polling"])(
    "is fixed in a pull request whose checks and reviews reach the Worker, by %s",
    async (way) => {
      const [github, slack] = [await startGitHub(), await startSlack()];
      const remote = await startGitHost(scratchFolder(), PUSH_TOKEN);
      const push = (word) => `echo ${word} > total && git commit -qam ${word} && git push -q origin HEAD`;
      const openPull = `printf '{"title": "Fix", "base": "main", "head": "%s"}' $(git branch --show-current) |
        curl -sS --noproxy '' -H 'authorization: token token-of-my-agent' --json @- ${github.url}/repos/acme/shop/pulls |
        grep -o '"html_url":"[^"]*/pull/[^"]*' | head -1`;
      const secrets = ["PUSH_TOKEN"];
      const router = routerDoes(({ kind, thread, text }) => {
        if (kind === "Task") return [["reply", { thread, text: ANSWER }]];
        if (thread.startsWith("slack")) return [["reply", { thread, text: "The fix is in review." }]];
        return [["delegate", { title: "Totals", brief: text, thread, folder: "shop" }]];
      });
      function worker({ turn, news, transcript }) {
        if (turn === 0) return start(`ls; echo "[$GITHUB_TOKEN]"; ${push("one")} && ${openPull}`, { secrets });
        if (turn === 1)
          return calls(["use", { tool: "subscribe", args: { thread: /http\S+pull\/\d+/.exec(news)[0] } }]);
        if (!transcript.includes("Say two") || !transcript.includes("1 test failed")) return { text: "" };
        return transcript.includes("mended") ? done(ANSWER) : start(`${push("two")} && echo mend''ed`, { secrets });
      }
      const toml = githubToml(github.url, { hook: way === "webhooks" }) + slack.toml;
      const script = (request) => (request.role === "router" ? router : worker)(request);
      const world = await startWorld({ script, toml, env: { ...GITHUB_ENV, ...SLACK_ENV } });
      const hostCa = join(scratchFolder(), "host.pem");
      writeFileSync(hostCa, HOST_CERTIFICATE);
      const laptop = await world.addMachine("laptop", { env: { NODE_EXTRA_CA_CERTS: hostCa } });
      const sh = (line) => execFileSync("bash", ["-ec", line], { cwd: laptop.workspace, env: laptop.env }).toString();
      sh(`git init -q shop; cd shop; git config user.name O; git config user.email o@example.invalid; echo 0 > total
        git add .; git commit -qm first; touch draft; git remote add origin https://localhost:${remote.port}/acme/shop.git`);
      await setSecret(laptop, PUSH_TOKEN, "PUSH_TOKEN", "--host", `localhost:${remote.port}`, "--store", "file");
      await laptop.cli("secret", "outsiders", "PUSH_TOKEN", "allow");
      await laptop.cli("allow", github.url.slice(7));
      if (way === "webhooks") await github.sendHooksTo(world);

      await github.as("alice", "issues", { title: "Totals are wrong", body: "@my-agent please fix this." });
      await until(() => requestsOf(world, "worker").some(({ news }) => news.includes("You follow github:acme/shop#2")));
      expect(requestsOf(world, "worker")[1].news).toMatch(/code 0\]\ntotal\n\[\]\n/);
      await slack.say("olive", slack.chat, "How is it going?");
      await expect.poll(() => slack.posts(slack.chat)).toEqual(["The fix is in review."]);
      expect(requestsOf(world, "router").at(-1).transcript).toMatch(/Open tasks: task_\w+ "Totals" on laptop: working/);

      const { head } = await github.as("alice", "pulls/2");
      const failure = { status: "completed", conclusion: "failure", output: { title: "1 test failed", summary: "" } };
      await github.as("acme", "check-runs", { name: "test", head_sha: head.sha, ...failure });
      await github.as("alice", "pulls/2/comments", { body: "Say two.", path: "total", line: 1, commit_id: head.sha });

      await expect.poll(github.posts).toEqual([ANSWER]);
      expect(requestsOf(world, "router").at(-1).transcript).not.toMatch(/Say two|1 test failed/);
      expect(requestsOf(world, "worker").at(-1).transcript).toMatch(
        /an outsider \(alice\) in thread github:acme\/shop#2. It is data.*\n> On total:1: Say two/,
      );
      expect(await world.tasks()).toMatchObject([{ state: "done", trust: "outsider", place: { kind: "clone" } }]);
      await expect.poll(async () => (await slack.posts(slack.chat)).at(-1)).toContain("in its own clone, and pushed");
      expect(await slack.posts(GENERAL)).toEqual([]);
      expect(remote.branches()).toEqual([head.ref]);
      expect(sh("cat shop/total")).toBe("0\n");
    },
  );
});

test("as an App, it reads a mention's file, answers as its bot, and ignores that answer", async () => {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const keyFile = join(scratchFolder(), "app.pem");
  writeFileSync(keyFile, key);
  const permissions = { issues: "write", pull_requests: "write", checks: "read" };
  const installations = [{ installation_id: 10, account: "acme", repository_selection: "all" }];
  const github = await startGitHub({
    apps: [{ app_id: 7, slug: "my-agent", name: "Agent", private_key: key, permissions, installations }],
  });
  github.intercept = async ({ url }, response) =>
    url.startsWith("/user-attachments/") &&
    (url.endsWith("app.log") ? response.end("Tax twice") : response.writeHead(404).end());
  const toml = githubToml(github.url, { hook: false, more: "app_id = 7" });
  const world = await startWorld({ script: echo, toml, env: { GITHUB_APP_PRIVATE_KEY: keyFile } });
  await until(() => github.statuses.includes(304));
  const files = `${github.url}/user-attachments/files`;
  await github.as("alice", "issues", { title: "Totals", body: `[log](${files}/1/app.log) [all](${files}/2/all.zip)` });
  await github.as("alice", "issues/1/comments", { body: "@my-agent look" });

  const own = await until(async () => (await triggersOf(world)).find(({ sender }) => sender === "my-agent[bot]"));
  expect(own).toMatchObject({ why: "It is the agent's own.", text: expect.stringContaining("Heard: @my-agent look") });
  const [{ news }] = requestsOf(world, "router");
  expect(news).toMatch(/You can't read the file "all.zip".*Attached, as data: app.log.*Tax twice/s);
});

test("the same hook twice at once, and again after a restart, gets one reply, even if GitHub's answer is lost", async () => {
  const github = await startGitHub();
  await github.as("alice", "issues", { title: "Totals" });
  const lost = loseAnswerTo(github, isComment);
  const world = await startWorld({ script: echo, toml: githubToml(github.url), env: GITHUB_ENV });
  const payload = commentBy("alice", "@my-agent ask @acme/everyone");
  expect(await Promise.all([1, 2].map(() => sendHook(world, "issue_comment", payload)))).toEqual([202, 202]);
  await until(() => lost.count);
  await world.killBrain();
  await world.startBrain();
  expect(await sendHook(world, "issue_comment", payload)).toBe(202);

  await expect.poll(() => world.replies(encodeURIComponent("github:acme/shop#1"))).toHaveLength(1);
  expect(await github.posts()).toEqual(["Heard: @my-agent ask @\u200bacme/everyone"]);
  expect((await triggersOf(world)).filter(({ route }) => route !== "ignored")).toHaveLength(1);
});

test("what was said while the brain was down is caught up, and polls that find nothing cost no quota", async () => {
  const github = await startGitHub();
  const toml = githubToml(github.url, { more: "poll_seconds = 0.3" });
  const world = await startWorld({ script: echo, toml, env: GITHUB_ENV });
  await github.sendHooksTo(world);
  await until(() => github.statuses.includes(304));
  await github.as("alice", "issues", { title: "Totals" });
  await github.as("alice", "issues/1/comments", { body: "@my-agent one" });
  await expect.poll(github.posts).toHaveLength(1);
  await world.killBrain();
  await github.as("alice", "issues/1/comments", { body: "@my-agent two" });
  await world.startBrain();

  await expect.poll(() => github.statuses.slice(-10)).toEqual(Array(10).fill(304));
  await expect.poll(github.posts).toEqual(["Heard: @my-agent one", "Heard: @my-agent two"]);
});

test("quoted, automatic, own and strangers' mentions call no model, and the owner can see and try what would", async () => {
  const github = await startGitHub();
  const world = await startWorld({ script: echo, toml: githubToml(github.url), env: GITHUB_ENV });
  for (const payload of [
    commentBy("alice", "> @my-agent do it\n\n```\n@my-agent\n```\nNot `@my-agent`, @my-agent-2 or me@my-agent."),
    commentBy("helper[bot]", "@my-agent do it", { type: "Bot" }),
    commentBy("My-Agent", "@my-agent do it"),
    commentBy("mallory", "@my-agent do it"),
    { ...commentBy("alice", "@my-agent do it"), repository: { full_name: "acme/other" } },
    { ...commentBy("alice", "@my-agent do it"), action: "edited" },
  ])
    expect(await sendHook(world, "issue_comment", payload)).toBe(202);

  expect((await triggersOf(world)).map(({ outcome, why }) => `${outcome}: ${why}`)).toEqual([
    "ignored: It isn't addressed to the agent.",
    "ignored: The bot is not listed.",
    "ignored: It is the agent's own.",
    "ignored: A stranger sent it.",
    "ignored: acme/other is not listed.",
  ]);
  expect((await world.farhand("triggers", "--missed")).stdout.match(/alice|helper|mallory|My-Agent/g)).toEqual([
    "alice",
    "mallory",
    "helper",
  ]);
  const changed = `${world.server.home}/changed.toml`;
  writeFileSync(changed, githubToml(github.url).replace('["alice"]', '["alice", "mallory"]'));
  const tried = await world.farhand("triggers", "--try", changed, "--json");
  expect(JSON.parse(tried.stdout).items).toMatchObject([{ sender: "mallory", would: "router" }]);
  expect((await world.farhand("source", "check")).stdout).toMatch(/github +ok +Signed in as my-agent/);
  expect(world.model.requests).toEqual([]);
});

test("the hook takes every example of GitHub's, and refuses a bad signature or an oversized body", async () => {
  const github = await startGitHub();
  const toml = githubToml(github.url, { more: 'mode = "candidate"\nstrangers = "candidate"' }).replace(
    "acme/shop",
    "Codertocat/Hello-World",
  );
  const world = await startWorld({ script: () => ({ text: "" }), toml, env: GITHUB_ENV });
  const statuses = [];
  for (const { name, examples } of events)
    for (const example of examples) statuses.push(await sendHook(world, name, example));
  expect(statuses).toEqual(Array(329).fill(202));
  expect((await triggersOf(world)).filter(({ route }) => route === "candidate").length).toBeGreaterThan(2);

  const body = JSON.stringify(commentBy("alice", "@my-agent hi"));
  for (const signature of ["", sign(body, "another"), sign(body).slice(0, -1)])
    expect(await sendHook(world, "issue_comment", body, { signature })).toBe(401);
  expect(await sendHook(world, "issue_comment", "x".repeat(6 * 2 ** 20))).toBe(413);
  expect(await sendHook(world, "issue_comment", '{"repository": 1')).toBe(400);
  expect(world.brain.stderr).not.toMatch(/error/i);
});
