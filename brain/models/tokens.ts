import type { ModelRequest } from "./model.ts";

/**
 * Prose takes about four bytes a token, and code, JSON and Chinese about three. Overestimating the tokens is the safe
 * error.
 */
export const BYTES_PER_TOKEN = 3;

/** For a request of up to this many tokens, no server is asked for its context size. */
export const FITS_ANY_MODEL = 3000;

export const bytesOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value));

const requests = new WeakMap<ModelRequest, string>();

/** The request as JSON. It is cached, because a step measures, counts and hashes the same request. */
export function jsonOf(request: ModelRequest): string {
  const json = requests.get(request) ?? JSON.stringify(request);
  requests.set(request, json);
  return json;
}

export const requestTokens = (request: ModelRequest) => Math.ceil(Buffer.byteLength(jsonOf(request)) / BYTES_PER_TOKEN);

export const estimateTokens = (value: unknown) => Math.ceil(bytesOf(value) / BYTES_PER_TOKEN);
