/** The fetch behind every request to a remote MCP server or its authorization server. */
import { messageOf } from "../../../common/problem.ts";

/** Follows no redirect, which could take a token elsewhere or send a call again. */
export async function boundedFetch(
  url: string | URL,
  init: RequestInit | undefined,
  maxBytes: number,
  onExcess: (error: Error) => void = () => {},
): Promise<Response> {
  const response = await fetch(url, { ...init, redirect: "manual" }).catch((error: unknown) => {
    // Node's own message is only "fetch failed". The SDK expects a TypeError for a network failure.
    if (!(error instanceof TypeError && error.cause)) throw error;
    throw new TypeError(`${new URL(url).host} can't be reached: ${messageOf(error.cause)}`);
  });
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      if (bytes <= maxBytes) return stream.enqueue(chunk);
      const error = new Error(`its answer is over ${maxBytes / 2 ** 20} MiB`);
      stream.error(error);
      onExcess(error);
    },
  });
  return response.body ? new Response(response.body.pipeThrough(counter), response) : response;
}
