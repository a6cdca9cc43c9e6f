import type { Endpoint } from "./dialect.ts";
import { oversizedReply, refusal, unreachable } from "./failure.ts";
import { isPackage } from "./model.ts";

/** Each token comes wrapped in about 300 bytes. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024;
const MAX_ERROR_BYTES = 16 * 1024;
/** How long Node's fetch waits for the headers, and for each piece of the body. */
const FETCH_TIMEOUT_MS = 300_000;

/** A fetch that returns only a stream of limited size, and turns every other outcome into a ModelFailure. */
export function boundedFetch(configured: Endpoint): typeof fetch {
  return async (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input);
    for (const [name, value] of configured.url.searchParams) url.searchParams.set(name, value);
    // A provider's package may choose the host and find the key by itself. Errors must name that host and hide that
    // key.
    const endpoint = isPackage(configured.api)
      ? { ...configured, url, key: configured.key ?? keyIn(init) }
      : configured;
    const dispatcher = configured.idleMs >= FETCH_TIMEOUT_MS ? await withoutTimeouts() : undefined;
    // Following a redirect would hand the conversation, and Anthropic's key header, to another host.
    const response = await fetch(url, { ...init, redirect: "manual", dispatcher }).catch((error: unknown) => {
      throw unreachable(endpoint, error);
    });
    const isDocument = /^(text\/html|application\/json)\b/i.test(response.headers.get("content-type") ?? "");
    if (!response.ok || !response.body || isDocument) throw refusal(endpoint, response, await readStart(response));

    let bytes = 0;
    const reader = response.body.getReader();
    // A TransformStream would create three streams for each call, and streams are expensive on Node 20.
    const limited = new ReadableStream<Uint8Array>({
      async pull(stream) {
        const { done, value } = await reader.read();
        if (done) return stream.close();
        bytes += value.length;
        if (bytes <= MAX_STREAM_BYTES) return stream.enqueue(value);
        await reader.cancel();
        throw oversizedReply(endpoint, `${MAX_STREAM_BYTES / 1024 / 1024} MiB`);
      },
      cancel: (reason) => reader.cancel(reason),
    });
    return new Response(limited, { headers: response.headers });
  };
}

/** A dispatcher without undici's timeouts. The caller's own idle timer still ends the call. */
async function withoutTimeouts(): Promise<RequestInit["dispatcher"]> {
  const { getGlobalDispatcher } = await import("undici");
  const dispatcher = getGlobalDispatcher().compose(
    (dispatch) => (options, handler) => dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
  );
  // Node's types describe its own copy of undici.
  return dispatcher as unknown as RequestInit["dispatcher"];
}

export function keyIn(init: RequestInit | undefined): string | undefined {
  const header = [...new Headers(init?.headers)].find(([name]) => /^authorization$|api-key$/.test(name));
  return header?.[1].replace(/^Bearer /, "");
}

async function readStart(response: Response): Promise<string> {
  let start = Buffer.alloc(0);
  try {
    for await (const chunk of response.body ?? []) {
      start = Buffer.concat([start, chunk]);
      if (start.length >= MAX_ERROR_BYTES) break;
    }
  } catch {
    // The body was cut short; the status still tells what went wrong.
  }
  return start.toString("utf8", 0, MAX_ERROR_BYTES);
}
