import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** For answers that no well-behaved server gives. `answer` gets a response that is set up for streaming. */
export async function rawServer(answer) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    bodies.push(await json(request));
    answer(response.setHeader("content-type", "text/event-stream"), request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { host, url: `http://${host}/v1`, bodies, server };
}

export const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
export const delta = (delta, finish_reason?) => ({ choices: [{ index: 0, delta, finish_reason }] });

export const messageStart = (usage = {}) => ({
  type: "message_start",
  message: { usage: { input_tokens: 5, ...usage } },
});
export const messageEnd = [
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 7 } },
  { type: "message_stop" },
];
