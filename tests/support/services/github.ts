import { createHmac } from "node:crypto";
import { startEmulated } from "./front.ts";

export const HOOK_SECRET = "it is a secret";
export const GITHUB_ENV = { GITHUB_TOKEN: "token-of-my-agent", GITHUB_WEBHOOK_SECRET: HOOK_SECRET };
const PEOPLE = ["acme", "my-agent", "olive", "alice", "mallory"];

export const sign = (body, secret = HOOK_SECRET) => `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;

export async function sendHook(world, event, payload, { name = "github", signature = undefined } = {}) {
  const body = typeof payload === "string" ? payload : JSON.stringify(payload);
  const headers = { "x-github-event": event, "x-hub-signature-256": signature ?? sign(body) };
  const response = await fetch(`${world.url}/v1/hooks/${name}`, { method: "POST", body, headers });
  await response.text();
  return response.status;
}

let comments = 1000;

/** The payload of a comment on an issue of acme/shop. */
export const commentBy = (login, body, { number = 1, type = "User", id = ++comments } = {}) => ({
  action: "created",
  repository: { full_name: "acme/shop" },
  sender: { login, type },
  issue: { number, title: "Totals are wrong", body: "They add up to too much.", user: { login: "alice" } },
  comment: { id, body, user: { login, type } },
});

export const githubToml = (url, { hook = true, more = "" } = {}) => `
[sources.github]
api_url = "${url}"
${hook ? 'webhook_secret_env = "GITHUB_WEBHOOK_SECRET"' : "poll_seconds = 0.3"}
login = "my-agent"
repositories = ["acme/shop"]
allow = ["alice"]
owners = ["olive"]
${more}
`;

/** acme/shop, whose agent is my-agent. The owner is olive, alice is a colleague and mallory a stranger. */
export async function startGitHub(seed = {}) {
  const front = await startEmulated("github", {
    tokens: Object.fromEntries(PEOPLE.map((login) => [`token-of-${login}`, { login }])),
    github: {
      users: PEOPLE.map((login) => ({ login })),
      repos: [{ owner: "acme", name: "shop", auto_init: true }],
      ...seed,
    },
  });
  async function as(login, path, body) {
    const headers = { authorization: `token token-of-${login}`, "content-type": "application/json" };
    const init = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) };
    const response = await fetch(`${front.direct}/repos/acme/shop/${path}`, init);
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }
  return Object.assign(front, {
    as,
    sendHooksTo: (world) =>
      as("acme", "hooks", {
        events: ["*"],
        config: { url: `${world.url}/v1/hooks/github`, secret: HOOK_SECRET, content_type: "json" },
      }),
    posts: async (number = 1) =>
      (await as("alice", `issues/${number}/comments`))
        .filter(({ user }) => user.login === "my-agent")
        .map(({ body }) => body.replace(/\n\n<!--.*/, "")),
  });
}
