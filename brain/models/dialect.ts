import type { LanguageModelV3StreamPart } from "@ai-sdk/provider";
import type { Block, ModelReply, ModelRequest, ModelSettings } from "./model.ts";

/** The settings of a call, checked, with the URL filled in. */
export type Endpoint = Omit<ModelSettings, "url"> & { url: URL };

export interface Transport {
  fetch: typeof fetch;
  abortSignal: AbortSignal;
}

/** One call in one wire format. The reply so far is in `blocks` once each part of the stream has been given to `take`. */
export interface Exchange {
  stream: ReadableStream<LanguageModelV3StreamPart>;
  blocks: Block[];
  /** Returns how many characters of content the part held. */
  take(part: LanguageModelV3StreamPart): number;
  /** The finish reasons that end a usable reply. */
  finishes: ReadonlyMap<string, ModelReply["finish"]>;
}

export type Dialect = (endpoint: Endpoint, request: ModelRequest, transport: Transport) => Promise<Exchange>;
