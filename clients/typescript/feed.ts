import { WebSocket } from "ws";
import type { FeedEntry, PartialReplyEntry } from "../../common/api/feed-views.ts";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { type Client, patiently, refusal, Unreachable, withQuery } from "./client.ts";

const PING_MS = 10_000;

interface Following {
  /** Left out: from now. */
  after?: number;
  onEntry(entry: FeedEntry): void;
  /** Also watches the reply that is being written in this thread. */
  partial?: { thread: string; onText(text: string): void };
  say(line: string): void;
  stop: AbortSignal;
}

/** Follows the feed across restarts of the brain, with no entry missed or repeated. Resolves once `stop` aborts. */
export function followFeed(client: Client, { after, onEntry, partial, say, stop }: Following): Promise<void> {
  let cursor = after;
  const options: object = { ...client.tls, agent: client.agent, headers: client.headers, handshakeTimeout: PING_MS };
  const session = (reached: () => void) =>
    new Promise<void>((resolve, reject) => {
      if (stop.aborted) return resolve();
      const url = withQuery(`${client.url.replace(/^http/, "ws")}/v1/feed`, {
        after: cursor?.toString(),
        partial: partial?.thread,
      });
      const socket = new WebSocket(url, options);
      const close = () => socket.terminate();
      const heartbeat = startHeartbeat(PING_MS, { beat() {}, silent: close });
      let cause: unknown = "the connection closed";
      stop.addEventListener("abort", close);
      socket.on("open", reached).on("ping", heartbeat.heard);
      socket.on("unexpected-response", (_, response) => void refusal(client.url, response).then(reject).finally(close));
      socket.on("message", (data) => {
        const entry: FeedEntry | PartialReplyEntry = JSON.parse(String(data));
        heartbeat.heard();
        if (entry.type === "partial") return partial?.onText(entry.text);
        cursor = entry.cursor;
        onEntry(entry);
      });
      socket.on("error", (error) => {
        cause = error;
      });
      socket.on("close", () => {
        heartbeat.stop();
        stop.removeEventListener("abort", close);
        if (stop.aborted) resolve();
        else reject(new Unreachable(client.url, cause));
      });
    });
  return patiently(session, say);
}
