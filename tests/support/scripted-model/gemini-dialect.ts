import { ok } from "node:assert";
import { checkPairing } from "./pairing.ts";
import type { ScriptedDialect } from "./script.ts";
import { countTokens, pieces } from "./tokens.ts";

const FINISH_REASONS = { stop: "STOP", tool_calls: "STOP", length: "MAX_TOKENS", content_filter: "SAFETY" };

const textOf = (parts) => parts.map(({ text = "", thought }) => (thought ? "" : text)).join("");
const event = (parts: object[], finishReason?: string, usageMetadata?: object) =>
  `data: ${JSON.stringify({ candidates: [{ content: { role: "model", parts }, finishReason }], usageMetadata })}\n\n`;

/** Gemini sends arguments as an object, so they can't be malformed. */
function objectOf(args: string): object {
  try {
    return { ...JSON.parse(args) };
  } catch {
    return {};
  }
}

/** Gemini's own API. With `thinking`, the first call of a reply carries a signature. */
export function geminiDialect(thinking: boolean): ScriptedDialect {
  const issued = new Set([undefined, "skip_thought_signature_validator"]);
  const signatureOfCall = new Map<string, string>();

  function readContent({ role, parts }, index: number, contents) {
    ok(parts.length > 0, `a ${role} content has no parts`);
    for (const { thoughtSignature, functionCall } of parts) {
      ok(issued.has(thoughtSignature), "a thought signature is corrupted");
      const given = signatureOfCall.get(functionCall?.id);
      ok(!given || thoughtSignature, "a function call is missing its thought signature");
    }
    const calls = parts.flatMap(({ functionCall }) => functionCall ?? []);
    const answers = contents[index + 1]?.parts.filter(({ functionResponse }) => functionResponse) ?? [];
    ok(answers.length === calls.length, "the numbers of function calls and responses differ");
    if (role === "model") return { role: "assistant", text: textOf(parts), ...(calls.length > 0 && { calls }) };
    return parts.map(({ text = "", functionResponse: result }) =>
      result ? { role: "tool", text: result.response.content, answers: result.id } : { role, text },
    );
  }

  return {
    read(body) {
      const messages = body.contents.flatMap(readContent);
      checkPairing(messages);
      return {
        prompt: textOf(body.systemInstruction?.parts ?? []),
        tools: body.tools?.[0].functionDeclarations.map(({ name }) => name) ?? [],
        messages: messages.map(({ answers, ...message }) => message),
      };
    },

    write({ text, reasoning, calls, finish = "stop" }, body) {
      const signature = thinking ? crypto.randomUUID() : undefined;
      issued.add(signature);
      // An id chosen by the script may be a repeat, and then names no reply.
      if (signature && /^call_\d+$/.test(calls[0]?.id ?? "")) signatureOfCall.set(calls[0].id, signature);
      const usage = {
        promptTokenCount: countTokens([body.tools, body.contents]),
        candidatesTokenCount: countTokens([text, reasoning, calls]),
      };
      return {
        content: [
          ...pieces(reasoning).map((text) => event([{ text, thought: true }])),
          ...pieces(text).map((text) => event([{ text }])),
          ...calls.map(({ id, name, args }, index) =>
            event([
              {
                functionCall: { id, name, args: objectOf(args) },
                thoughtSignature: index === 0 ? signature : undefined,
              },
            ]),
          ),
        ],
        ending: [event([{ text: "" }], FINISH_REASONS[finish] ?? finish, usage)],
      };
    },
  };
}
