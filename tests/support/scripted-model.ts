/** A model server whose replies come from a script. It speaks every wire format and is as strict as the real APIs. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { chatDialect } from "./scripted-model/chat-dialect.ts";
import { geminiDialect } from "./scripted-model/gemini-dialect.ts";
import { messagesDialect } from "./scripted-model/messages-dialect.ts";
import { responsesDialect } from "./scripted-model/responses-dialect.ts";
import type { Script, ScriptedRequest } from "./scripted-model/script.ts";

/**
 * `url` suits every api. `requests` holds those that reached the script. `rejected` holds the reason for each that got
 * a 400, and the error of a script that threw. With `thinking`, replies carry reasoning, which must come back.
 */
export async function startScriptedModel(script: Script, { thinking = false } = {}) {
  const requests: ScriptedRequest[] = [];
  const rejected: string[] = [];
  const dialects = new Map([
    ["/v1/chat/completions", chatDialect(thinking)],
    ["/v1/messages", messagesDialect(thinking)],
    ["/v1/responses", responsesDialect(thinking)],
    ["/v1/models/NAME:streamGenerateContent?alt=sse", geminiDialect(thinking)],
  ]);
  let callCount = 0;

  async function answer(incoming: IncomingMessage, response: ServerResponse) {
    const hungUp = new AbortController();
    response.on("close", () => response.writableEnded || hungUp.abort());
    const modelInPath = /(?<=^\/v1\/models\/).+(?=:)/;
    const dialect = dialects.get(incoming.url?.replace(modelInPath, "NAME") ?? "");
    if (!dialect) return refuse(response, 404, `No route for ${incoming.url}`);
    // A client that is killed while sending has made no request.
    const body = await json(incoming).catch((error) => (incoming.complete ? Promise.reject(error) : undefined));
    if (!body) return;

    const { prompt, tools, messages } = dialect.read(body);
    const join = (some: typeof messages) => some.map(({ text }) => text).join("\n");
    const request: ScriptedRequest = {
      role: tools.includes("delegate") ? "router" : tools.includes("judge") ? "watchdog" : "worker",
      model: body.model ?? incoming.url?.match(modelInPath)?.[0],
      prompt,
      tools,
      messages,
      turn: messages.filter(({ role }) => role === "assistant").length,
      news: join(messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1)),
      transcript: join(messages),
      body,
      headers: incoming.headers,
      signal: hungUp.signal,
    };
    requests.push(request);

    let reply;
    try {
      // `farhand up` runs a Watchdog, which most scripts have no part for.
      reply = await (request.role === "watchdog" ? (script.watchdog?.(request) ?? { text: "" }) : script(request));
    } catch (error) {
      if (!hungUp.signal.aborted) throw new Error(`The script threw: ${error}`);
    }
    if (hungUp.signal.aborted) return;
    if (!reply) throw new Error(`The script has no reply for the ${request.role}'s turn ${request.turn}`);
    if (reply.status) return refuse(response, reply.status, reply.text ?? "Scripted failure", reply.headers);

    const calls = (reply.calls ?? []).map(({ id, name, args = {} }) => ({
      id: id ?? `call_${++callCount}`,
      name,
      args: typeof args === "string" ? args : JSON.stringify(args),
    }));
    const { content, ending } = dialect.write({ ...reply, calls }, body);
    response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
    if (reply.halfway) {
      response.write(content.splice(0, Math.ceil(content.length / 2)).join(""));
      await reply.halfway;
    }
    response.end([...content, ...(reply.cut ? [] : ending)].join(""));
  }

  const server = createServer((incoming, response) => {
    answer(incoming, response).catch((error) => {
      rejected.push(error.message);
      refuse(response, 400, error.message);
    });
  });
  // A server that closes idle connections can race with a client that reuses one.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    rejected,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

function refuse(response: ServerResponse, status: number, message: string, headers = {}) {
  const type = status < 500 ? "invalid_request_error" : "api_error";
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ type: "error", error: { type, message } }));
}
