import { generateKeyPairSync, randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { userAccount } from "../../../brain/connectors/github/account.ts";
import { githubConnector } from "../../../brain/connectors/github/github.ts";
import { createPoller } from "../../../brain/connectors/github/polling.ts";
import { SourceSettings } from "../../../brain/connectors/settings.ts";
import { startEmulated } from "../../support/services/front.ts";
import { commentBy } from "../../support/services/github.ts";
import { startHost } from "../../support/test-host.ts";

const MINUTE = 60_000;
const KEY = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });

const settingsOf = (api_url, more = {}) =>
  SourceSettings.parse({ github: { api_url, login: "my-agent", repositories: ["acme/shop"], ...more } }).github;
const postTo = (repository, key = "post_1") => ({
  thread: `github:${repository}#1`,
  text: "Hi.",
  key,
  createdAt: Date.now(),
});

function makePort() {
  const [state, received] = [new Map(), new Map()];
  return {
    received: () => [...received.values()],
    now: () => Date.now(),
    receive: async (incoming) => void received.set(incoming.id, incoming),
    recall: async (key) => state.get(key),
    remember: async (key, value) => void state.set(key, value),
    followed: async () => [],
  };
}

function skip(ms) {
  vi.setSystemTime(Date.now() + ms);
  onTestFinished(() => void vi.useRealTimers());
}

async function hook(connector, event, payload) {
  const port = makePort();
  await connector.hook(port, JSON.stringify(payload), () => event);
  return port.received()[0];
}

describe("as an App", () => {
  async function startApp(permissions = { issues: "write", pull_requests: "write", checks: "read" }) {
    const owners = ["acme", "beta", "gamma"];
    const installations = ["acme", "beta"].map((account, index) => ({
      installation_id: 10 + index,
      account,
      repository_selection: "all",
    }));
    const github = await startEmulated("github", {
      tokens: { alice: { login: "alice" } },
      github: {
        users: [...owners, "alice"].map((login) => ({ login })),
        repos: owners.map((owner) => ({ owner, name: "shop", auto_init: true })),
        apps: [{ app_id: 7, slug: "my-agent", name: "Agent", private_key: KEY, permissions, installations }],
      },
    });
    const asAlice = (path, body) =>
      fetch(`${github.direct}/repos/${path}`, {
        ...{ method: body ? "POST" : "GET", body: body && JSON.stringify(body) },
        headers: { authorization: "token alice" },
      }).then((response) => response.json());
    for (const owner of owners) await asAlice(`${owner}/shop/issues`, { title: "Totals" });
    const connect = (more = {}, key = KEY) =>
      githubConnector(settingsOf(github.url, { app_id: 7, repositories: ["acme/shop", "beta/shop"], ...more }), key);
    const minted = () => github.seen.flatMap(({ url }) => /(\d+)\/access_tokens/.exec(url)?.[1] ?? []);
    return { github, asAlice, connect, minted };
  }

  test("each installation gets a token, which is renewed before it expires and when it is refused", async () => {
    const { github, asAlice, connect, minted } = await startApp();
    const { channel, check } = connect({}, KEY.replaceAll("\n", "\\n"));
    await Promise.all(["acme", "acme", "beta"].map((owner) => channel.send(postTo(`${owner}/shop`))));
    expect(await check()).toBe("Signed in as my-agent[bot], who can read acme/shop, beta/shop.");
    expect(minted().sort()).toEqual(["10", "11"]);

    const revoked = github.seen.findLast(({ url }) => url.includes("beta/shop/issues")).headers.authorization;
    github.intercept = async ({ headers }, response) =>
      headers.authorization === revoked && response.writeHead(401).end();
    await channel.send(postTo("beta/shop", "post_2"));
    expect(await channel.wasSent(postTo("beta/shop", "post_2"))).toBe(true);
    const comments = await asAlice("beta/shop/issues/1/comments");
    expect(comments.map(({ user }) => user.login)).toEqual(["my-agent[bot]", "my-agent[bot]"]);

    skip(56 * MINUTE);
    await channel.send(postTo("acme/shop"));
    expect(minted().slice(2)).toEqual(["11", "10"]);
  });

  test("a mistake in setting it up is named, and a post waits for an installation", async () => {
    const { connect } = await startApp({ issues: "write", pull_requests: "read" });
    await expect(connect().check()).rejects.toThrow(
      "acme/shop: The App lacks these permissions: pull_requests (write), checks (read).",
    );
    await expect(connect({ login: "other" }).check()).rejects.toThrow("The App is my-agent[bot], but login is other");
    const missing = connect({ repositories: ["gamma/shop"] });
    await expect(missing.check()).rejects.toThrow("gamma/shop: The App isn't installed there.");
    expect(await missing.channel.send(postTo("gamma/shop")).catch((error) => error.constructor)).toBe(Error);
    expect(() => connect({}, "test_not_a_key")).toThrow(
      /^\[sources.github\] needs the App's private key(?!.*test_not)/s,
    );
  });

  test.each(["my-agent", "my-agent[bot]"])("with login %s, it knows its own comments and its name", async (login) => {
    const connector = githubConnector(settingsOf("http://127.0.0.1:1", { app_id: "Iv1.abc", login }), KEY);
    const heard = (sender, body) => hook(connector, "issue_comment", commentBy(sender, body));
    expect((await heard("my-agent[bot]", "@my-agent")).veto).toBeDefined();
    expect(await heard("my-agent", "@my-agent")).toMatchObject({ veto: undefined, isAddressed: true });
    const reply = "@my-agent[bot] more\n\n> Done.\n> <!-- farhand post_1 -->";
    expect(await heard("alice", reply)).toMatchObject({ veto: undefined, isAddressed: true });
  });
});

/** Pages and ETags as GitHub's, over `lists` by path. `faults` answer the next requests instead. */
async function startLists() {
  const [lists, faults] = [{}, []];
  const host = await startHost(
    ({ url, headers }, response) => {
      const fault = faults.shift();
      if (fault) return fault(response.setHeader("content-type", "application/json"));
      const { pathname, searchParams: query } = new URL(url, origin);
      const [size, page] = [Number(query.get("per_page")), Number(query.get("page") ?? 1)];
      const all = lists[pathname.replace("/repos/acme/shop/", "")] ?? [];
      const body = JSON.stringify(all.slice((page - 1) * size, page * size));
      const etag = `"${body.length}"`;
      if (headers["if-none-match"] === etag) return response.writeHead(304).end();
      query.set("page", page + 1);
      const link = all.length > page * size ? { link: `<${origin}${pathname}?${query}>; rel="next"` } : {};
      response.writeHead(200, { etag, "content-type": "application/json", ...link }).end(body);
    },
    { tls: false },
  );
  const origin = `http://127.0.0.1:${host.port}`;
  const [settings, port] = [settingsOf(origin, { owners: ["olive"] }), makePort()];
  const poller = createPoller(userAccount(settings, "token"), port, settings);
  const poll = () => poller("acme/shop");
  await poll();
  return { lists, faults, port, poll, seen: host.seen, channel: githubConnector(settings, "token").channel };
}

const fresh = (fields) => {
  const now = new Date().toISOString();
  return { created_at: now, updated_at: now, user: { login: "alice" }, ...fields };
};
const failing =
  (status, message, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify({ message }));

describe("polling", () => {
  test("finds the comment that starts a new page, and recovers from an answer that was cut short", async () => {
    const { lists, faults, port, poll } = await startLists();
    lists.issues = [fresh({ number: 1 })];
    lists["issues/1/comments"] = Array.from({ length: 100 }, (_, id) => fresh({ id }));
    faults.push((response) => response.writeHead(200, { etag: `"${JSON.stringify(lists.issues).length}"` }).end("[{"));
    await expect(poll()).rejects.toThrow("cut short");
    await poll();
    lists["issues/1/comments"].push(fresh({ id: 100 }));
    await poll();
    expect(port.received().at(-1).id).toBe("comment 100");
  });

  test("goes on where a rate limit stopped it, and then asks only for the two lists", async () => {
    const { lists, faults, port, poll, seen } = await startLists();
    lists.issues = Array.from({ length: 60 }, (_, index) => fresh({ number: 60 - index }));
    skip(10 * MINUTE);
    faults[40] = failing(403, "API rate limit exceeded", { "retry-after": "30" });
    await expect(poll()).rejects.toMatchObject({ restMs: 30_000 });
    skip(MINUTE);
    await poll();
    expect(port.received()).toHaveLength(60);
    expect(seen.filter(({ url }) => url.includes("/comments"))).toHaveLength(61);
    const before = seen.length;
    await poll();
    expect(seen.slice(before).filter(({ url }) => !/\/(issues|pulls)\?/.test(url))).toEqual([]);
  });

  test("hears of an assignment, of a merge by a bot, and of the line of an outdated comment", async () => {
    const { lists, port, poll } = await startLists();
    const [agent, now] = [{ login: "my-agent" }, new Date().toISOString()];
    lists.issues = [fresh({ number: 1, assignee: agent })];
    lists["issues/1/events"] = [
      fresh({ event: "assigned", actor: agent, assignee: agent, assigner: { login: "olive" } }),
    ];
    lists.pulls = [fresh({ number: 2, closed_at: now, merged_at: now })];
    lists["pulls/2/comments"] = [fresh({ id: 5, body: "Why?", path: "a.ts", line: null, original_line: 7 })];
    lists["issues/2/events"] = [fresh({ event: "closed", actor: { login: "github-merge-queue[bot]", type: "Bot" } })];
    await poll();
    expect(port.received().filter(({ id }) => !id.startsWith("opened"))).toMatchObject([
      { sender: "olive", isAddressed: true },
      { text: "On a.ts:7: Why?" },
      { kind: "event", text: "The pull request acme/shop#2 was merged." },
    ]);
  });
});

test("a rate limit stops all requests for as long as GitHub says, or for ever longer if it doesn't say", async () => {
  const { faults, channel, seen } = await startLists();
  const date = "Mon, 01 Jan 2001 00:00:00 GMT";
  const spent = { date, "x-ratelimit-remaining": "0", "x-ratelimit-reset": String(Date.parse(date) / 1000 + 600) };
  for (const [fault, minutes] of [
    [failing(403, "You have exceeded a secondary rate limit"), 1],
    [failing(422, "Validation Failed: was submitted too quickly"), 2],
    [failing(429, ""), 4],
    [failing(403, "API rate limit exceeded", spent), 10],
  ]) {
    faults.push(fault);
    await expect(channel.send(postTo("acme/shop"))).rejects.toMatchObject({ restMs: minutes * MINUTE });
    const before = seen.length;
    await expect(channel.wasSent(postTo("acme/shop"))).rejects.toMatchObject({ restMs: expect.any(Number) });
    expect(seen).toHaveLength(before);
    skip(minutes * MINUTE);
    // Each attempt at a post begins with this look, which GitHub still allows.
    expect(await channel.wasSent(postTo("acme/shop"))).toBe(false);
  }
  faults.push(failing(403, "Unable to create comment because issue is locked."));
  await expect(channel.send(postTo("acme/shop"))).rejects.toMatchObject({ restMs: undefined });
});

test("uploads are fetched without the token, a private image by its signed link, and the rest are named", async () => {
  const [shot, old] = [randomUUID(), randomUUID()];
  const elsewhere = await startHost(undefined, { tls: false });
  const host = await startHost(
    ({ url }, response) => {
      const body_html = `<img src="${site}/storage/user/1/files/${shot}?a=1&amp;token=signed">`;
      if (url.endsWith("/issues/comments/9"))
        return response.setHeader("content-type", "application/json").end(JSON.stringify({ body_html }));
      if (url.includes("private.zip")) return response.writeHead(404).end();
      const isOpen = url.endsWith("?a=1&token=signed") || url.includes("/user-attachments/files/");
      response.setHeader("content-type", isOpen ? "application/octet-stream" : "text/html").end("bytes");
    },
    { tls: false },
  );
  const site = `http://127.0.0.1:${host.port}`;
  const [uploads, badge] = [
    `${site}/user-attachments`,
    `http://127.0.0.1:${elsewhere.port}/user-attachments/files/1/a.png`,
  ];
  const body = `<img width="9" alt="Image" src="${uploads}/assets/${shot}" /> [log](${uploads}/files/1/my%20app.log)
${uploads}/files/2/private.zip. ![badge](${badge}) ${site}/acme/shop/pull/1/files\n> [theirs](${uploads}/files/3/theirs.txt)`;
  const payload = commentBy("olive", body, { id: 9 });
  payload.issue.body = `![Image](${uploads}/assets/${old})`;
  const { carried } = await hook(githubConnector(settingsOf(site), "token"), "issue_comment", payload);
  const lookups = carried.filter(({ kind }) => kind === "lookup");
  expect(carried[0]).toMatchObject({ kind: "quote", sender: "", text: expect.stringContaining("theirs") });
  expect(host.seen).toEqual([]);
  expect(await lookups[1].load(false)).toEqual([]);

  const told = [];
  for (const { name, what, sender, why, open } of [...(await lookups[0].load(true)), ...(await lookups[1].load(true))])
    told.push([name ?? what, sender, why ?? (await open().then((bytes) => new Response(bytes).text(), String))]);
  const browserOnly = expect.stringContaining("signed-in browser");
  expect(told).toEqual([
    [shot, "olive", "bytes"],
    ["my app.log", "olive", "bytes"],
    ["private.zip", "olive", browserOnly],
    [`the image at ${badge}`, undefined, "It isn't an upload to GitHub."],
    ["theirs.txt", "", "bytes"],
    [old, "alice", browserOnly],
  ]);
  expect(host.seen.filter(({ url, headers }) => headers.authorization && !url.startsWith("/repos/"))).toEqual([]);
  expect(elsewhere.seen).toEqual([]);
});
