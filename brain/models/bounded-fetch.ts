import type { Endpoint } from "./dialect.ts";
import { oversizedReply, refusal, unreachable } from "./failure.ts";

/** Each token comes wrapped in about 300 bytes. */
const MAX_STREAM_BYTES = 64 * 1024 * 1024;
const MAX_ERROR_BYTES = 16 * 1024;

/** A fetch that yields only a stream of limited size, and turns every other outcome into a ModelFailure. */
export function boundedFetch(endpoint: Endpoint): typeof fetch {
  return async (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input);
    for (const [name, value] of endpoint.url.searchParams) url.searchParams.set(name, value);
    // Following a redirect would hand the conversation, and Anthropic's key header, to another host.
    const response = await fetch(url, { ...init, redirect: "manual" }).catch((error: unknown) => {
      throw unreachable(endpoint, error);
    });
    const isDocument = /^(text\/html|application\/json)\b/i.test(response.headers.get("content-type") ?? "");
    if (!response.ok || !response.body || isDocument) throw refusal(endpoint, response, await readStart(response));

    let bytes = 0;
    const limit = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        bytes += chunk.length;
        if (bytes > MAX_STREAM_BYTES) throw oversizedReply(endpoint, `${MAX_STREAM_BYTES / 1024 / 1024} MiB`);
        stream.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(limit), { headers: response.headers });
  };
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
