import { type Client, withQuery } from "./client.ts";
import { startPatience } from "./patience.ts";
import { parseAnswer } from "./refusal.ts";
import type { FeedOptions, LiveEntry } from "./types.ts";

/** A reader that is this far behind is disconnected, and resumes from its cursor once it has caught up. */
const MAX_UNREAD = 1000;

interface Following extends FeedOptions {
  /** Throw if the first connection fails, instead of waiting for the brain. */
  mustConnect?: boolean;
  /** Called for each connection, the first too. */
  onConnected?(): void;
}

/** Follows the feed across restarts of the brain, with no entry missed or repeated. Ends once `signal` aborts. */
export async function* followFeed(client: Client, options: Following): AsyncGenerator<LiveEntry, void> {
  const { partial, step, signal } = options;
  const patience = startPatience(options);
  let { after } = options;
  let hasStarted = false;
  while (!signal?.aborted) {
    try {
      for await (const text of textsOf(client, withQuery("/v1/feed", { after, partial, step }), signal)) {
        const entry = parseAnswer<LiveEntry>(client.url, text);
        if ("cursor" in entry) after = entry.cursor;
        if (entry.type === "start") {
          patience.reached();
          options.onConnected?.();
          if (hasStarted) continue;
          hasStarted = true;
        }
        yield entry;
      }
    } catch (error) {
      if (options.mustConnect && !hasStarted) throw error;
      await patience.after(error).catch((last) => (signal?.aborted ? undefined : Promise.reject(last)));
    }
  }
}

/** Yields the messages of one connection. If it fails, those already received are yielded before the error. */
async function* textsOf(client: Client, path: string, signal: AbortSignal | undefined): AsyncGenerator<string, void> {
  const unread: string[] = [];
  const stop = new AbortController();
  const close = () => stop.abort();
  let wake = () => {};
  let isOver = false;
  function receive(text: string) {
    if (unread.push(text) >= MAX_UNREAD) close();
    wake();
  }
  function end() {
    isOver = true;
    wake();
  }
  const listening = client.listen(path, receive, stop.signal);
  listening.then(end, end);
  signal?.addEventListener("abort", close);
  try {
    while (!signal?.aborted) {
      const text = unread.shift();
      if (text !== undefined) yield text;
      else if (isOver) return await listening;
      else
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
    }
  } finally {
    signal?.removeEventListener("abort", close);
    close();
  }
}
