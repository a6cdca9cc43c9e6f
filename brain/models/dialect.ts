import type { LanguageModelV3FinishReason, LanguageModelV3StreamPart } from "@ai-sdk/provider";
import type { Block, Finish, ModelRequest, ModelSettings } from "./model.ts";

/** The settings of a call, checked, with the URL filled in. */
export type Endpoint = Omit<ModelSettings, "url"> & { url: URL };

export interface Transport {
  fetch: typeof fetch;
  abortSignal: AbortSignal;
}

/** One call in one wire format. Pass each part of the stream to `take`, and `blocks` holds the reply so far. */
export interface Exchange {
  stream: AsyncIterable<LanguageModelV3StreamPart>;
  blocks: Block[];
  /** Returns how many characters of content the part held. */
  take(part: LanguageModelV3StreamPart): number;
  /** Whether the model has begun to reason and not yet stopped. */
  isThinking?(): boolean;
  /** Undefined if the finish reason means that the reply is unusable. */
  finishOf(reason: LanguageModelV3FinishReason): Finish | undefined;
}

export type Dialect = (endpoint: Endpoint, request: ModelRequest, transport: Transport) => Promise<Exchange>;

/** The URL without its query, which the transport adds, and without a closing slash. */
export const baseOf = (url: URL) => url.origin + url.pathname.replace(/\/+$/, "");
