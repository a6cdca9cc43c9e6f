import { ok } from "node:assert";
import { createHash } from "node:crypto";
import { checkPairing } from "./pairing.ts";
import type { ScriptedDialect } from "./script.ts";
import { countTokens, pieces } from "./tokens.ts";

const MAX_CACHE_MARKS = 4;
const STOP_REASONS = { stop: "end_turn", tool_calls: "tool_use", length: "max_tokens", content_filter: "refusal" };

const sign = (thinking: string) => createHash("sha256").update(thinking).digest("base64");
const blocksOf = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const textOf = (content) =>
  blocksOf(content)
    .map(({ text }) => text ?? "")
    .join("");
const event = (type: string, fields = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** Anthropic's Messages API. */
export function messagesDialect(thinking: boolean): ScriptedDialect {
  const afterThinking = new Set<string>();

  function readMessage({ role, content }) {
    ok(role === "user" || role === "assistant", `a ${role} message is out of place`);
    const blocks = blocksOf(content);
    ok(blocks.length > 0, `a ${role} message has no content`);
    for (const block of blocks) {
      if (block.type === "text") ok(block.text.trim(), "a text block is blank");
      if (block.type === "thinking") ok(block.signature === sign(block.thinking), "a thinking signature is invalid");
    }
    if (role === "user") {
      return blocks.map((block) =>
        block.type === "tool_result"
          ? { role: "tool", text: textOf(block.content), answers: block.tool_use_id }
          : { role, text: block.text ?? "" },
      );
    }
    ok(blocks.at(-1).type !== "thinking", "an assistant message ends in thinking");
    const calls = blocks
      .filter(({ type }) => type === "tool_use")
      .map(({ id, name, input }) => ({ id, name, args: input }));
    if (afterThinking.has(calls[0]?.id)) {
      ok(
        blocks.some(({ type }) => type === "thinking"),
        "a thinking block was left out",
      );
    }
    return { role, text: textOf(blocks), ...(calls.length > 0 && { calls }) };
  }

  return {
    read(body) {
      ok(body.model && body.stream && body.max_tokens, "model, stream and max_tokens are required");
      const parts = [body.tools ?? [], blocksOf(body.system), ...body.messages.map(({ content }) => blocksOf(content))];
      ok(parts.flat().filter((part) => part.cache_control).length <= MAX_CACHE_MARKS, "too many cache marks");
      const messages = body.messages.flatMap(readMessage);
      checkPairing(messages);
      return {
        prompt: textOf(body.system),
        tools: body.tools?.map(({ name }) => name) ?? [],
        messages: messages.map(({ answers, ...message }) => message),
      };
    },

    write({ text, reasoning = thinking ? "" : undefined, calls, finish }, body) {
      const blocks: [start: object, deltas: object[]][] = [];
      if (reasoning !== undefined) {
        const deltas = pieces(reasoning).map((thinking) => ({ type: "thinking_delta", thinking }));
        const signature = { type: "signature_delta", signature: sign(reasoning) };
        blocks.push([{ type: "thinking", thinking: "" }, [...deltas, signature]]);
        if (thinking) for (const { id } of calls) afterThinking.add(id);
      }
      if (text) blocks.push([{ type: "text", text: "" }, pieces(text).map((text) => ({ type: "text_delta", text }))]);
      for (const { id, name, args } of calls) {
        const deltas = pieces(args).map((partial_json) => ({ type: "input_json_delta", partial_json }));
        blocks.push([{ type: "tool_use", id, name, input: {} }, deltas]);
      }
      const reason = finish ?? (calls.length > 0 ? "tool_calls" : "stop");
      const usage = { input_tokens: countTokens([body.system, body.tools, body.messages]), output_tokens: 0 };
      return {
        content: [
          event("message_start", { message: { id: "scripted", role: "assistant", model: body.model, usage } }),
          ...blocks.flatMap(([content_block, deltas], index) => [
            event("content_block_start", { index, content_block }),
            ...deltas.map((delta) => event("content_block_delta", { index, delta })),
            event("content_block_stop", { index }),
          ]),
        ],
        ending: [
          event("message_delta", {
            delta: { stop_reason: STOP_REASONS[reason] ?? reason },
            usage: { output_tokens: countTokens([text, reasoning, calls]) },
          }),
          event("message_stop"),
        ],
      };
    },
  };
}
