/** The emulated Web API, with a Socket Mode of our own. */
import { createServer } from "node:http";
import { WebSocketServer } from "ws";
import { until } from "../programs.ts";
import { listenForTest } from "../test-host.ts";
import { startEmulated } from "./front.ts";

export const SLACK_ENV = { SLACK_BOT_TOKEN: "xoxb-agent", SLACK_APP_TOKEN: "xapp-agent" };
export const GENERAL = "C000000001";

export async function startSlack() {
  const server = createServer();
  const sockets = new WebSocketServer({ server });
  const port = await listenForTest(server);
  const acknowledged = new Set();
  sockets.on("connection", (socket) => {
    socket.on("error", () => {}).on("message", (data) => acknowledged.add(JSON.parse(data).envelope_id));
    socket.send(JSON.stringify({ type: "hello" }));
  });
  const people = ["olive", "alice"];
  const seed = {
    tokens: { "xoxb-agent": { login: "agent" }, ...Object.fromEntries(people.map((login) => [login, { login }])) },
    slack: { users: ["agent", ...people].map((name) => ({ name })) },
  };
  const front = await startEmulated("slack", seed, ({ url, headers }, response) => {
    if (!url.endsWith("apps.connections.open")) return false;
    const ok = headers.authorization === "Bearer xapp-agent";
    return response.end(JSON.stringify(ok ? { ok, url: `ws://127.0.0.1:${port}` } : { ok, error: "invalid_auth" }));
  });
  async function call(token, method, body = {}) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const answer = await (
      await fetch(`${front.direct}/api/${method}`, { method: "POST", headers, body: JSON.stringify(body) })
    ).json();
    if (!answer.ok) throw new Error(`${method}: ${answer.error}`);
    return answer;
  }
  const ids = { agent: (await call("xoxb-agent", "auth.test")).user_id };
  for (const name of people) ids[name] = (await call(name, "auth.test")).user_id;
  let envelopes = 0;

  const slack = {
    ids,
    sockets,
    /** The owner's direct chat with the agent. */
    chat: (await call("olive", "conversations.open", { users: ids.agent })).channel.id,
    toml: `[sources.slack]\napi_url = "${front.url}/api"\nchannels = ["${GENERAL}"]\nallow = ["${ids.alice}"]\nowners = ["${ids.olive}"]\n`,
    async deliver(event) {
      const envelope_id = `envelope${++envelopes}`;
      const socket = await until(() => [...sockets.clients].find(({ readyState }) => readyState === 1));
      socket.send(JSON.stringify({ type: "events_api", envelope_id, payload: { event } }));
      await until(() => acknowledged.has(envelope_id));
    },
    async say(name, channel, text, thread_ts) {
      const { ts } = await call(name, "chat.postMessage", { channel, text, thread_ts });
      const event = { type: "message", channel, user: ids[name], text, ts, thread_ts };
      await slack.deliver(event);
      return event;
    },
    async posts(channel, ts) {
      const { messages } = await call("olive", ts ? "conversations.replies" : "conversations.history", { channel, ts });
      const own = messages.filter(({ user }) => user === ids.agent).sort((a, b) => a.ts - b.ts);
      return own.map(({ text, files }) => (files?.length ? `(a file of ${files[0].size} bytes)` : text));
    },
  };
  return Object.assign(front, slack);
}
