/** Turns a request into the SDK's form, and fixes whatever a provider would refuse. */
import { createHash } from "node:crypto";
import type {
  LanguageModelV3FunctionTool,
  LanguageModelV3Message,
  LanguageModelV3ToolCallPart,
} from "@ai-sdk/provider";
import type { CallBlock, Message, ModelRequest } from "./model.ts";

/** What every provider accepts as a call's id. */
const PORTABLE_ID = /^[\w-]{1,40}$/;
const MAX_TOOL_NAME_LENGTH = 64;
const MISTRAL = /(mis|mix|minis|magis|codes|devs|pix)tral/i;

export type AssistantMessage = Extract<Message, { role: "assistant" }>;
export type SdkAssistantMessage = Extract<LanguageModelV3Message, { role: "assistant" }>;

/** `assistant` converts an assistant message for the dialect. If it returns undefined, the message is left out. */
export function toPrompt(
  request: ModelRequest,
  model: string,
  assistant: (message: AssistantMessage) => SdkAssistantMessage | undefined,
): LanguageModelV3Message[] {
  const prompt: LanguageModelV3Message[] = request.prompt
    ? [{ role: "system", content: wellFormed(request.prompt) }]
    : [];
  for (const message of request.messages) {
    if (message.role === "assistant") {
      const said = assistant(message);
      if (said) prompt.push(said);
      continue;
    }
    const text = message.text.trim() ? wellFormed(message.text) : "(empty)";
    if (message.role === "user") {
      const images = (message.images ?? []).flatMap(({ type: mediaType, data }) =>
        data ? ({ type: "file", mediaType, data } as const) : [],
      );
      prompt.push({ role: "user", content: [{ type: "text", text }, ...images] });
      continue;
    }
    const output = { type: message.isError ? "error-text" : "text", value: text } as const;
    const result = { type: "tool-result", ...callIdentity(message), output } as const;
    // Gemini wants all the results of a turn in one message.
    const last = prompt.at(-1);
    if (last?.role === "tool") last.content.push(result);
    else prompt.push({ role: "tool", content: [result] });
  }
  return MISTRAL.test(model) ? forMistral(prompt) : prompt;
}

/** Mistral's models take only ids of nine letters and digits, and no user message directly after a result. */
function forMistral(prompt: LanguageModelV3Message[]): LanguageModelV3Message[] {
  return prompt.flatMap((message, index): LanguageModelV3Message[] => {
    for (const part of message.role === "assistant" || message.role === "tool" ? message.content : []) {
      if ("toolCallId" in part && !/^[a-z\d]{9}$/i.test(part.toolCallId)) part.toolCallId = digest(part.toolCallId, 9);
    }
    const followsResult = message.role === "user" && prompt[index - 1]?.role === "tool";
    return followsResult ? [{ role: "assistant", content: [{ type: "text", text: "Noted." }] }, message] : [message];
  });
}

const digest = (id: string, length: number) => createHash("sha256").update(id).digest("hex").slice(0, length);

/**
 * The messages to mark for providers that cache only on request: the prompt and the end of the request. Claude searches
 * its cache only 20 blocks back from a mark, so the end of the previous request is marked too.
 */
export function cachePoints<T extends { role: string }>(messages: T[]): T[] {
  const previousEnd = messages.findLastIndex(({ role }) => role === "assistant") - 1;
  return [...new Set([messages[0], messages[previousEnd], messages.at(-1)])].filter((message) => message !== undefined);
}

export function toTools({ tools }: ModelRequest): LanguageModelV3FunctionTool[] {
  return tools.map(({ name, description, parameters }) => ({
    type: "function",
    name,
    description,
    inputSchema: parameters,
  }));
}

export function toCallPart(call: CallBlock): LanguageModelV3ToolCallPart {
  return { type: "tool-call", ...callIdentity(call), input: toInput(call.arguments) };
}

/** Text that was shortened may end in half a surrogate pair, which providers refuse as invalid JSON. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

function callIdentity({ id, name }: { id: string; name: string }) {
  return {
    toolCallId: PORTABLE_ID.test(id) ? id : `call_${digest(id, 24)}`,
    toolName: name.replace(/[^\w-]/g, "_").slice(0, MAX_TOOL_NAME_LENGTH) || "unnamed",
  };
}

/** Anthropic, Ollama and vLLM refuse a history in which a call's arguments aren't a JSON object. */
function toInput(text: string): object {
  if (!text.trim()) return {};
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch {
    // Not JSON: wrapped below, so that the model still sees its mistake.
  }
  return { invalid_arguments: wellFormed(text) };
}
