/** An ACP agent that notes what is new in each prompt in prompts.txt. It works until it is cancelled, unless the prompt says otherwise. */
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

const saved = join(process.env.FARHAND_AGENT_HOME, "session");
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (update) => send({ method: "session/update", params: { sessionId: "s", update } });
const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
let turn;

function prompt(id, text) {
  const word = text
    .split("What follows is new")
    .at(-1)
    .match(/[A-Z]{4,}!/g)
    .join(" ");
  appendFileSync("prompts.txt", `${word}\n`);
  console.error("Standard error, with no end of line, would break the next message");
  if (word === "CRASH!") process.exit(3);
  say(`Heard ${word} with ${process.env.API_KEY?.slice(0, 19)}`);
  if (word === "FINISH!") return send({ id, result: { stopReason: "end_turn" } });
  update({ sessionUpdate: "tool_call", toolCallId: word, title: word, status: "in_progress" });
  turn = id;
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") send({ id, result: { protocolVersion: 1, agentCapabilities: { loadSession: true } } });
  else if (method === "session/new") {
    writeFileSync(saved, "");
    process.chdir(params.cwd);
    send({ id, result: { sessionId: "s" } });
  } else if (method === "session/load")
    send(existsSync(saved) ? { id, result: {} } : { id, error: { code: -32002, message: "Not found" } });
  else if (method === "session/prompt") prompt(id, params.prompt[0].text);
  else if (method === "session/cancel") send({ id: turn, result: { stopReason: "cancelled" } });
}
