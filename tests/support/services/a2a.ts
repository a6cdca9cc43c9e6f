/** An A2A agent made with the protocol's own SDK. Its task does what its first message says. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";

const saying = (text, ids) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }], ...ids });

function status(ids, state, text = undefined) {
  const update = { ...ids, status: { state: `TASK_STATE_${state}`, message: text && saying(text, ids) } };
  return AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update));
}

export async function startOtherAgent() {
  const open = new Map();
  const executor = {
    async execute({ taskId, contextId, userMessage, task }, bus) {
      const text = userMessage.parts[0].content.value;
      const ids = { taskId, contextId };
      agent.heard.push({ text, ...ids });
      if (text === "chat") return bus.publish(AgentEvent.message(Message.fromJSON(saying("Hello.", { contextId }))));
      const fresh = Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } });
      bus.publish(AgentEvent.task(task ?? { ...fresh, history: [userMessage] }));
      if (text === "ask") return bus.publish(status(ids, "INPUT_REQUIRED", "Which colour?"));
      if (text === "wait" && (await new Promise((end) => open.set(taskId, { end, ids }))) === "cancelled") return;
      const parts = [{ text: `Did: ${text}` }, ...(text === "file" ? [{ raw: "AAEC", filename: "a.bin" }] : [])];
      const artifact = { artifactId: "result", parts };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact })));
      bus.publish(status(ids, "COMPLETED"));
    },
    async cancelTask(taskId, bus) {
      bus.publish(status(open.get(taskId).ids, "CANCELED"));
      open.get(taskId).end("cancelled");
    },
  };

  const server = createServer(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : undefined;
    agent.requests.push({ method: body?.method ?? "card", authorization: request.headers.authorization });
    const answer = () =>
      body ? rpc.handle(body, new ServerCallContext({ requestedVersion: "1.0" })) : Promise.resolve(agent.card);
    if (await agent.intercept(body?.method ?? "card", response, answer)) return;
    response.setHeader("content-type", "application/json").end(JSON.stringify(await answer()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const agent = {
    url,
    card: {
      name: "Other",
      description: "The card's own words.",
      supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
      capabilities: {},
    },
    heard: [],
    requests: [],
    /** Returns a true value if it has dealt with the request. */
    intercept: (_method, _response, _answer) => undefined,
    finish() {
      for (const { end } of open.values()) end();
    },
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
  const rpc = new JsonRpcTransportHandler(
    new DefaultRequestHandler(AgentCard.fromJSON(agent.card), new InMemoryTaskStore(), executor),
  );
  return agent;
}
