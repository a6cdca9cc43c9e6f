import { ok } from "node:assert";
import { checkPairing } from "./pairing.ts";
import type { ScriptedDialect, Unchecked } from "./script.ts";
import { countTokens, pieces } from "./tokens.ts";

const INCOMPLETE = { length: "max_output_tokens" };

const textOf = (content) => (typeof content === "string" ? content : content.map(({ text = "" }) => text).join(""));
const event = (type: string, fields = {}) =>
  `event: response.${type}\ndata: ${JSON.stringify({ type: `response.${type}`, ...fields })}\n\n`;

/** OpenAI's Responses API, storing nothing. */
export function responsesDialect(thinking: boolean): ScriptedDialect {
  const issued = new Set<string>();
  let itemCount = 0;

  function readItems(items: Unchecked[]) {
    const messages: Unchecked[] = [];
    const assistant = () => {
      if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", text: "" });
      return messages.at(-1);
    };
    items.forEach((item, index) => {
      if (item.type === "reasoning") {
        ok(issued.has(item.encrypted_content), "the encrypted content could not be verified");
        const next = items[index + 1];
        ok(next && next.role !== "user", "a reasoning item was provided without its following item");
      } else if (item.type === "function_call") {
        const message = assistant();
        message.calls = [
          ...(message.calls ?? []),
          { id: item.call_id, name: item.name, args: JSON.parse(item.arguments) },
        ];
      } else if (item.type === "function_call_output") {
        messages.push({ role: "tool", text: textOf(item.output), answers: item.call_id });
      } else if (item.role === "assistant") {
        assistant().text += textOf(item.content);
      } else {
        ok(item.role === "user", `an item of type ${item.type ?? item.role} is out of place`);
        messages.push({ role: "user", text: textOf(item.content) });
      }
    });
    return messages;
  }

  return {
    read(body) {
      ok(body.model && body.stream && body.store === false, "model, stream and store: false are required");
      const system = ["system", "developer"].includes(body.input[0]?.role) ? body.input[0] : undefined;
      const messages = readItems(body.input.slice(system ? 1 : 0));
      checkPairing(messages);
      return {
        prompt: textOf(system?.content ?? ""),
        tools: body.tools?.map(({ name }) => name) ?? [],
        messages: messages.map(({ answers, ...message }) => message),
      };
    },

    write({ text, reasoning = thinking ? "" : undefined, calls, finish = "stop" }, body) {
      const items: [item: object, deltaType: string, text: string][] = [];
      if (reasoning !== undefined) {
        const encrypted_content = crypto.randomUUID();
        issued.add(encrypted_content);
        items.push([{ type: "reasoning", encrypted_content }, "reasoning_summary_text", reasoning]);
      }
      if (text) items.push([{ type: "message" }, "output_text", text]);
      for (const { id, name, args } of calls) {
        items.push([
          { type: "function_call", call_id: id, name, arguments: args, status: "completed" },
          "function_call_arguments",
          args,
        ]);
      }
      const usage = {
        input_tokens: countTokens([body.tools, body.input]),
        output_tokens: countTokens([text, reasoning, calls]),
      };
      return {
        content: [
          event("created", { response: { id: "scripted", created_at: 0, model: body.model } }),
          ...items.flatMap(([fields, deltaType, text], output_index) => {
            const item = { id: `item_${++itemCount}`, ...fields };
            return [
              event("output_item.added", { output_index, item }),
              ...pieces(text).map((delta) =>
                event(`${deltaType}.delta`, { item_id: item.id, output_index, summary_index: 0, delta }),
              ),
              event("output_item.done", { output_index, item }),
            ];
          }),
        ],
        ending: [
          finish === "stop" || finish === "tool_calls"
            ? event("completed", { response: { usage } })
            : event("incomplete", {
                response: { usage, incomplete_details: { reason: INCOMPLETE[finish] ?? finish } },
              }),
        ],
      };
    },
  };
}
