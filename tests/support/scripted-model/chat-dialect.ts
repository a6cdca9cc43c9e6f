import { ok } from "node:assert";
import { checkPairing } from "./pairing.ts";
import type { ScriptedDialect } from "./script.ts";
import { countTokens, pieces } from "./tokens.ts";

const textOf = (content) => (Array.isArray(content) ? content.map(({ text = "" }) => text).join("") : content);

/** Chat completions, by DeepSeek's rules, which are the strictest. */
export function chatDialect(thinking: boolean): ScriptedDialect {
  const reasoningOfCall = new Map<string, string | undefined>();

  function readMessage({ role, content, reasoning_content, tool_calls, tool_call_id }, hasTools: boolean) {
    ok(["user", "assistant", "tool"].includes(role), `a ${role} message is out of place`);
    if (Array.isArray(content)) content = textOf(content);
    ok(typeof content === "string" || tool_calls, `a ${role} message has no content`);
    if (role === "tool") return { role, text: content, answers: tool_call_id };
    if (role === "user") {
      ok(content, "a user message is empty");
      return { role, text: content };
    }
    ok(tool_calls?.length !== 0, "tool_calls is empty");
    if (thinking && hasTools) {
      ok(typeof reasoning_content === "string", "reasoning_content must be passed back in thinking mode");
      const sent = reasoningOfCall.get(tool_calls?.[0].id);
      ok(sent === undefined || sent === reasoning_content, "reasoning_content was altered");
    }
    const calls = tool_calls?.map(({ id, function: call }) => ({
      id,
      name: call.name,
      args: JSON.parse(call.arguments),
    }));
    return { role, text: content ?? "", ...(calls && { calls }) };
  }

  return {
    read(body) {
      ok(body.model && body.stream, "model and stream are required");
      ok(body.tools?.length !== 0, "tools is empty");
      const system = body.messages[0]?.role === "system" ? body.messages[0] : undefined;
      const messages = body.messages.slice(system ? 1 : 0).map((message) => readMessage(message, !!body.tools));
      checkPairing(messages);
      return {
        prompt: textOf(system?.content ?? ""),
        tools: body.tools?.map((tool) => tool.function.name) ?? [],
        messages: messages.map(({ answers, ...message }) => message),
      };
    },

    write({ text, reasoning, calls, finish }, body) {
      const event = (fields: object) => `data: ${JSON.stringify({ id: "scripted", model: body.model, ...fields })}\n\n`;
      const delta = (delta: object, finish_reason?: string) => event({ choices: [{ index: 0, delta, finish_reason }] });
      // An id chosen by the script may be a repeat, or one that the brain also makes up, and then names no reply.
      for (const { id } of calls) if (/^call_\d+$/.test(id)) reasoningOfCall.set(id, reasoning ?? "");
      const usage = {
        prompt_tokens: countTokens([body.tools, body.messages]),
        completion_tokens: countTokens([text, reasoning, calls]),
      };
      return {
        content: [
          delta({ role: "assistant", content: null, ...(thinking && { reasoning_content: "" }) }),
          ...pieces(reasoning).map((reasoning_content) => delta({ reasoning_content })),
          ...pieces(text).map((content) => delta({ content })),
          ...calls.flatMap(({ id, name, args }, index) => [
            delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
            ...pieces(args).map((piece) => delta({ tool_calls: [{ index, function: { arguments: piece } }] })),
          ]),
        ],
        ending: [
          delta({}, finish ?? (calls.length > 0 ? "tool_calls" : "stop")),
          event({ choices: [], usage }),
          "data: [DONE]\n\n",
        ],
      };
    },
  };
}
