/** The provider-neutral form of a model call. Requests and replies are plain JSON, because the log stores them. */
import { z } from "zod";
import type { Advice } from "./advice.ts";

export const MODEL_APIS = ["openai", "deepseek", "anthropic", "responses", "google", "openrouter"] as const;
export type BuiltInApi = (typeof MODEL_APIS)[number];

/** An AI SDK provider that the owner installed: `@scope/name`, or `npm:name` for a package with no scope. */
export type ProviderPackage = `@${string}` | `npm:${string}`;
export type ModelApi = BuiltInApi | ProviderPackage;

export const isPackage = (api: string): api is ProviderPackage =>
  /^(@\w[\w.-]*\/|npm:)\w[\w.-]*(\/\w[\w.-]*)*$/.test(api);

export const modelApiSchema = z.union([z.enum(MODEL_APIS), z.string().refine(isPackage)]);

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

export interface ModelSettings {
  api: ModelApi;
  /** The base URL. Undefined means the provider's own. */
  url: string | undefined;
  key: string | undefined;
  name: string;
  /** How long a stream may go without content. Keep-alives aren't content. */
  idleMs: number;
  /** Undefined means a default that suits the provider. */
  maxOutputTokens: number | undefined;
  advice?: Advice;
}

/** `provider` is whatever must go back to the same provider unchanged, such as a signature. */
export type Block =
  { type: "text"; text: string; provider?: Json } | { type: "reasoning"; text: string; provider?: Json } | CallBlock;

export interface CallBlock {
  type: "call";
  /** As the provider gave it, so possibly empty or used before. In a request, ids are unique. */
  id: string;
  name: string;
  /** As the model wrote them, so possibly not JSON. */
  arguments: string;
  provider?: Json;
}

export interface ToolSpec {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: { [key: string]: Json };
}

/** A stored file, whose bytes are filled in only as the request is sent. */
export interface Image {
  file: string;
  type: string;
  data?: Uint8Array;
}

/** Every call of an assistant message has one `tool` message, in order, directly after it. */
export type Message =
  | { role: "user"; text: string; images?: Image[] }
  | { role: "assistant"; api: ModelApi; blocks: Block[] }
  | { role: "tool"; id: string; name: string; text: string; isError: boolean };

export interface ModelRequest {
  prompt: string;
  tools: ToolSpec[];
  messages: Message[];
  /** The tools are still sent, so that the provider's cache hits, but none may be called. */
  toolsOff?: true;
}

/** Only a `complete` reply may run its tools or reach a person. */
export type Finish = "complete" | "length" | "filtered";

export interface ModelReply {
  api: ModelApi;
  model: string;
  blocks: Block[];
  finish: Finish;
  /** The provider's own finish reason. */
  finishReason: string;
  /** `input` includes `cached`, and what was `written` to the cache. Null where the provider didn't say. */
  usage: { input: number | null; cached: number | null; written?: number; output: number | null };
}

export const FAULTS = [
  /** These three are transient: a rate limit, a server that is down, and a reply that broke off. */
  "busy",
  "outage",
  "broken",
  /** Something is wrong with the key, the balance, the URL or the model's name. */
  "setup",
  /** The request is too long. */
  "overflow",
  /** The request's earlier turns are refused, as Anthropic's thinking blocks are after the prompt has changed. */
  "history",
  /** The request is refused for another reason. */
  "request",
  /** The reply went on past the size limit. */
  "runaway",
] as const;
export type Fault = (typeof FAULTS)[number];

/** A call that gave no usable reply. The message is for the owner and never holds the key. */
export class ModelFailure extends Error {
  /** The gate fills it in. */
  model: string | undefined;
  /** An estimate of the output tokens that arrived before the failure. */
  streamedTokens = 0;

  constructor(
    message: string,
    readonly fault: Fault,
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }

  /** Whether the same request may work later, with nothing changed. */
  get transient(): boolean {
    return this.fault === "busy" || this.fault === "outage" || this.fault === "broken";
  }
}

/** Called with the reply so far, each time that it has grown. */
export type OnBlocks = (blocks: Block[]) => void;

/** One attempt, with no retries. Rejects with a ModelFailure, or with the signal's reason once it aborts. */
export type Model = (request: ModelRequest, signal: AbortSignal, onBlocks?: OnBlocks) => Promise<ModelReply>;
