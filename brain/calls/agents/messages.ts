/** What Farhand reads of an agent's messages, in version 1 of the Agent Client Protocol. Other fields are ignored. */
import { z } from "zod";

export const PROTOCOL_VERSION = 1;
export const ERRORS = { parse: -32700, noMethod: -32601, params: -32602, auth: -32000 };

const name = z.string().max(500);
const RequestId = z.union([name, z.number()]);
export type RequestId = z.infer<typeof RequestId>;
/** A field of the wrong type counts as absent, so that the rest of its message is still of use. */
const optional = <T extends z.ZodType>(type: T) => type.optional().catch(undefined);

export const Message = z
  .object({
    id: RequestId.nullish(),
    method: z.string().optional(),
    params: z.unknown().optional(),
    result: z.unknown().optional(),
    error: z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() }).nullish(),
  })
  .refine((message) => message.method !== undefined || "result" in message || "error" in message);
export type Message = z.infer<typeof Message>;

export const Greeting = z.object({
  protocolVersion: z.number(),
  agentCapabilities: optional(
    z.object({
      loadSession: optional(z.boolean()),
      sessionCapabilities: optional(z.object({ resume: optional(z.object({})) })),
    }),
  ),
  authMethods: optional(z.array(z.object({ id: name }))),
});

export const NewSession = z.object({ sessionId: name });
export const TurnEnd = z.object({ stopReason: name });

const Content = z.object({ type: name, text: optional(z.string()) });

export const ToolCall = z.object({
  toolCallId: name,
  title: optional(z.string()),
  kind: optional(name),
  status: optional(name),
  rawInput: z.unknown().optional(),
  rawOutput: z.unknown().optional(),
  /** Codex gives a command's output only here. */
  _meta: optional(z.object({ terminal_output_delta: z.object({ data: z.string() }) })),
  content: optional(
    z.array(
      z.object({
        content: optional(Content),
        path: optional(z.string()),
        oldText: optional(z.string()),
        newText: optional(z.string()),
      }),
    ),
  ),
});
export type ToolCall = z.infer<typeof ToolCall>;

export const Update = z.object({
  sessionId: name,
  update: z.discriminatedUnion("sessionUpdate", [
    z.object({
      sessionUpdate: z.literal(["agent_message_chunk", "agent_thought_chunk"]),
      content: Content,
      messageId: optional(name),
    }),
    z.object({ sessionUpdate: z.literal(["tool_call", "tool_call_update"]), ...ToolCall.shape }),
    z.object({
      sessionUpdate: z.literal("session_info_update"),
      _meta: z.object({ codex: z.object({ threadStatus: z.object({ type: name }) }) }),
    }),
    z.object({
      sessionUpdate: z.literal("plan"),
      entries: z.array(z.object({ content: z.string(), status: optional(name) })),
    }),
  ]),
});

export const PermissionRequest = z.object({
  toolCall: ToolCall,
  options: z.array(z.object({ optionId: name, kind: name })),
});

const choices = optional(z.array(z.object({ title: z.string() })));
const Choosable = z.object({ enum: optional(z.array(z.string())), oneOf: choices, anyOf: choices });
const Field = Choosable.extend({
  title: optional(z.string()),
  description: optional(z.string()),
  items: optional(Choosable),
});

export const Elicitation = z.object({
  message: z.string(),
  requestedSchema: z.object({ properties: optional(z.record(z.string(), Field)) }),
});

/** Undefined for a line that is no JSON-RPC message. */
export function parseMessage(line: string): Message | undefined {
  try {
    return Message.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** What can be told of an unreadable message from its start: its id, and whether it is a request. */
export function envelopeOf(line: string): { id: RequestId | undefined; isRequest: boolean } {
  const [head = ""] = line.slice(0, 1000).split(/"(?:params|result|error)"/);
  const [, number, text] = /^\s*\{.*?"id"\s*:\s*(?:(\d+)|"([^"\\]*)")/.exec(head) ?? [];
  return { id: number ? Number(number) : text, isRequest: head.includes('"method"') };
}
