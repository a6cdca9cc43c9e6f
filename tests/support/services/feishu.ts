/** As much of Feishu as its SDK needs: tokens, messages, files and the long connection. */
import { createServer } from "node:http";
import { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";
import { WebSocketServer } from "ws";
import { until } from "../programs.ts";
import { listenForTest, startHost } from "../test-host.ts";

export const FEISHU_ENV = { FEISHU_APP_SECRET: "feishu-secret" };
const FIELDS = { seq: 1, log: 2, service: 3, method: 4, header: 5, payload: 8 };

function frameOf(id, event) {
  const frame = new BinaryWriter();
  for (const field of ["seq", "log", "service", "method"]) frame.tag(FIELDS[field], 0).int32(1);
  for (const [key, value] of Object.entries({ type: "event", message_id: id, sum: "1", seq: "0", trace_id: id }))
    frame.tag(FIELDS.header, 2).fork().tag(1, 2).string(key).tag(2, 2).string(value).join();
  const payload = { schema: "2.0", header: { event_id: id, event_type: "im.message.receive_v1" }, event };
  return frame.tag(FIELDS.payload, 2).string(JSON.stringify(payload)).finish();
}

function payloadOf(bytes) {
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) {
    const [field, type] = reader.tag();
    if (field === FIELDS.payload) return JSON.parse(reader.string());
    reader.skip(type);
  }
}

export async function startFeishu() {
  const server = createServer();
  const sockets = new WebSocketServer({ server });
  const URL = `ws://127.0.0.1:${await listenForTest(server)}/?device_id=1&service_id=1`;
  const answers = [];
  sockets.on("connection", (socket) => {
    socket
      .on("error", () => {})
      .on("message", (data) => {
        // The SDK doesn't listen until it has sent its first ping.
        socket.isListening = true;
        answers.push(...[payloadOf(data) ?? []].flat());
      });
  });
  /** `faults` are given in turn to posts: a code to answer with, or "lost". `stored` answers a GET, by its path after /messages or the list that it asks for. */
  const feishu = { sockets, posts: [], files: [], faults: [], stored: {} };

  const host = await startHost(
    ({ method, url, body, headers }, response) => {
      const send = (fields) =>
        response.setHeader("content-type", "application/json").end(JSON.stringify({ code: 0, ...fields }));
      if (url.includes("tenant_access_token"))
        return send(
          JSON.parse(body).app_secret === "feishu-secret"
            ? { tenant_access_token: "t", expire: 7200 }
            : { code: 10014, msg: "app secret invalid" },
        );
      if (url === "/callback/ws/endpoint") return send({ data: { URL, ClientConfig: { PingInterval: 120 } } });
      if (headers.authorization !== "Bearer t") return send({ code: 99991663, msg: "invalid token" });
      if (url.includes("/bot/v3/info")) return send({ bot: { open_id: "ou_agent", app_name: "Agent" } });
      if (url.endsWith("/files")) return send({ data: { file_key: `file${feishu.files.push(`${body}`)}` } });
      if (method === "GET") {
        const found = feishu.stored[/(?:\/messages\/|container_id=)([\w/]*)/.exec(url)[1]];
        if (found === undefined) return response.writeHead(400).end('{"code": 230110, "msg": "not found"}');
        return typeof found === "string" ? response.end(found) : send({ data: { items: found } });
      }
      const fault = feishu.faults.shift();
      if (typeof fault === "number") return send({ code: fault, msg: "refused" });
      const { uuid, content, receive_id } = JSON.parse(body);
      const to = receive_id ?? /messages\/(\w+)\/reply/.exec(url)[1];
      if (!feishu.posts.some((post) => post.uuid === uuid)) feishu.posts.push({ uuid, to, ...JSON.parse(content) });
      return fault ? response.destroy() : send({ data: {} });
    },
    { tls: false },
  );

  let events = 0;
  return Object.assign(feishu, {
    toml: `[sources.feishu]\napi_url = "http://127.0.0.1:${host.port}"\napp_id = "cli_0123456789abcdef"\nchats = ["oc_team"]\nallow = ["ou_alice"]\nowners = ["ou_olive"]\n`,
    /** Gives the code that the SDK answered with. @_user_1 is the agent. */
    async say(sender, message_id, content, fields = {}) {
      const mentions = [{ key: "@_user_1", id: { open_id: "ou_agent" }, name: "Agent" }];
      const message = {
        message_id,
        chat_id: "oc_team",
        chat_type: "group",
        message_type: "text",
        content: JSON.stringify(content),
        mentions,
        ...fields,
      };
      const socket = await until(() =>
        [...sockets.clients].find(({ readyState, isListening }) => readyState === 1 && isListening),
      );
      socket.send(
        frameOf(`event${++events}`, { sender: { sender_id: { open_id: sender }, sender_type: "user" }, message }),
      );
      return (await until(() => answers.shift())).code;
    },
  });
}
