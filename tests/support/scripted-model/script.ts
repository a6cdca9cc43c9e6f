import type { IncomingHttpHeaders } from "node:http";

// biome-ignore lint/suspicious/noExplicitAny: tests look freely into what was sent.
export type Unchecked = any;

export interface ScriptedMessage {
  role: "user" | "assistant" | "tool";
  text: string;
  /** `args` are parsed. */
  calls?: { id: string; name: string; args: Unchecked }[];
}

export interface ScriptedRequest {
  role: "router" | "worker" | "watchdog";
  model: string;
  prompt: string;
  tools: string[];
  messages: ScriptedMessage[];
  /** How many assistant messages there are so far. */
  turn: number;
  /** The text of the messages after the last assistant message. */
  news: string;
  /** The text of all messages. */
  transcript: string;
  body: Unchecked;
  headers: IncomingHttpHeaders;
  /** Aborts when the client hangs up. */
  signal: AbortSignal;
}

export interface ScriptedReply {
  text?: string;
  reasoning?: string;
  /** A string for `args` is sent as it is. */
  calls?: { name: string; args?: object | string; id?: string }[];
  /** A chat-completions finish reason. "length" and "content_filter" are translated for the other APIs. */
  finish?: string;
  /** Answers with this error status instead, and `text` as its message. */
  status?: number;
  headers?: Record<string, string>;
  /** Closes the stream before the finish reason. */
  cut?: boolean;
  /** Sends the first half of the stream, and the rest once this resolves. */
  halfway?: Promise<unknown>;
}

export type Script = (request: ScriptedRequest) => ScriptedReply | undefined | Promise<ScriptedReply | undefined>;

export interface ScriptedDialect {
  /** Throws the reason if the real API would refuse the request. */
  read(body: Unchecked): Pick<ScriptedRequest, "prompt" | "tools" | "messages">;
  write(
    reply: Omit<ScriptedReply, "calls"> & { calls: { id: string; name: string; args: string }[] },
    body: Unchecked,
  ): { content: string[]; ending: string[] };
}
