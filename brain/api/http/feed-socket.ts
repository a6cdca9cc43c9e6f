import { type WebSocket, WebSocketServer } from "ws";
import { z } from "zod";
import type { FeedEntry, PartialReplyEntry } from "../../../common/api/feed-views.ts";
import type { PartialStepEntry } from "../../../common/api/review-views.ts";
import { startHeartbeat } from "../../../common/heartbeat.ts";
import { ID_PATTERN } from "../../../common/limits.ts";
import { feedCursor, readFeed } from "../../store/feed.ts";
import { startPump } from "../../store/pump.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Store } from "../../store/store.ts";
import { readPartialStep, watchSteps } from "../../tasks/partial-steps.ts";
import { readPartialReply } from "../../threads/partial-replies.ts";
import { type Outsider, threadIdFor } from "../../threads/token-threads.ts";
import type { Access } from "../auth/browsers.ts";
import { authenticate, type OpenTo, onRevoked, requireScope } from "../auth/tokens.ts";
import { entryForOutsider } from "../outsider-views.ts";
import type { SocketRoute } from "./upgrades.ts";

export const FEED_PATH = "/v1/feed";
export const FEED_OPEN_TO: OpenTo = ["read", "outsider"];
export const FeedQuery = z.object({
  after: z.coerce.number().int().min(0).optional().describe("The last cursor seen. Default: now."),
  partial: z
    .string()
    .regex(/^\P{Cc}{1,200}$/u)
    .optional()
    .describe('A thread. Adds entries {type: "partial", text} with its reply so far.'),
  step: z
    .string()
    .regex(ID_PATTERN)
    .optional()
    .describe('A task. Adds entries {type: "step", step} with the reply that its Worker is writing.'),
});

/** Each outsider's clients are counted separately, so that an outsider can't lock anyone else out. */
const MAX_CLIENTS = { eachOutsider: 20, others: 1000 };
const PING_MS = 10_000;

export function feedSocket(store: Store, access: Access): SocketRoute {
  // Clients only listen, so the limit needs to fit only control frames.
  const sockets = new WebSocketServer({ noServer: true, maxPayload: 256 });
  const outsiders = new WeakMap<WebSocket, Outsider>();
  return {
    sockets,
    async admit(request, search) {
      const caller = await authenticate(store, access, request, FEED_OPEN_TO);
      const query = FeedQuery.safeParse(Object.fromEntries(search));
      if (!query.success) throw new Rejection("invalid", "after must be a cursor, partial a thread, and step a task.");
      if (query.data.step) requireScope(caller, ["read"]);
      const { outsider } = caller;
      const most = outsider ? MAX_CLIENTS.eachOutsider : MAX_CLIENTS.others;
      if ([...sockets.clients].filter((client) => outsiders.get(client) === outsider).length >= most)
        throw new Rejection("too_many", `The feed has ${most} clients.`);
      return (client) => {
        outsiders.set(client, outsider);
        client.on(
          "close",
          onRevoked(store, caller, () => client.terminate()),
        );
        follow(store, client, query.data, outsider);
        if (query.data.step) followSteps(store, client, query.data.step);
      };
    },
  };
}

function followSteps(store: Store, client: WebSocket, taskId: string): void {
  let sent = JSON.stringify({ type: "step" } satisfies PartialStepEntry);
  const pump = startPump(store, {
    name: "send a task's step",
    hint: `task:${taskId}`,
    everyMs: PING_MS,
    async work() {
      const entry: PartialStepEntry = { type: "step", step: await readPartialStep(store.db, taskId, store.now()) };
      const text = JSON.stringify(entry);
      if (text !== sent) await new Promise((done) => client.send(text, done));
      sent = text;
    },
  });
  const unwatch = watchSteps(store, taskId, pump.run);
  client.on("close", () => {
    unwatch();
    void pump.stop();
  });
}

/** Each client reads the rows at its own pace, so a slow one holds up nobody and buffers one entry. */
function follow(
  store: Store,
  client: WebSocket,
  { after, partial }: z.infer<typeof FeedQuery>,
  outsider: Outsider,
): void {
  const thread = partial && threadIdFor(outsider, partial);
  let sentPartial = "";
  let cursor: number | undefined;
  async function send(entry: FeedEntry) {
    const shown = outsider ? entryForOutsider(outsider, entry) : entry;
    if (shown) await new Promise((sent) => client.send(JSON.stringify(shown), sent));
    cursor = entry.cursor;
  }
  async function sendPartial(entry: PartialReplyEntry) {
    await new Promise((sent) => client.send(JSON.stringify(entry), sent));
    sentPartial = entry.text;
  }

  const pump = startPump(store, {
    name: "send the feed",
    hint: "feed",
    everyMs: PING_MS,
    async work() {
      if (cursor === undefined) {
        const newest = await feedCursor(store.db);
        const at = new Date(store.now()).toISOString();
        await send({ type: "start", cursor: Math.min(after ?? newest, newest), at });
        // A cursor beyond the end of the feed was issued before the database was restored.
        if (after !== undefined && after > newest) await send({ type: "gap", cursor: newest, at });
      }
      // Read the partial reply before the entries, and send it only if there are none. That way it never arrives after
      // its own finished message.
      const text = thread === undefined ? undefined : await readPartialReply(store.db, thread, store.now());
      const entries = await readFeed(store.db, cursor ?? 0);
      for (const entry of entries) await send(entry);
      if (entries.length > 0) pump.run();
      else if (text !== undefined && text !== sentPartial) await sendPartial({ type: "partial", text });
    },
  });
  const unlisten = thread === undefined ? undefined : store.listen("partial-reply", pump.run);
  const heartbeat = startHeartbeat(PING_MS, { beat: () => client.ping(), silent: () => client.terminate() });
  client.on("pong", heartbeat.heard).on("error", () => client.terminate());
  client.on("close", () => {
    heartbeat.stop();
    unlisten?.();
    void pump.stop();
  });
}
