import { z } from "zod";
import { isoTime, MessageView, ProgressView, ReceiptView } from "../../../common/api/views.ts";
import { DIRECT, directMessage } from "../../connectors/direct.ts";
import { admit } from "../../intake/admit.ts";
import { triggerProgress } from "../../intake/trigger-progress.ts";
import { feedCursor } from "../../store/feed.ts";
import { Rejection } from "../../store/rejection.ts";
import { DIRECT_SOURCE, findThread, MAIN_THREAD, readMessages } from "../../threads/threads.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

export const MessageText = z.string().max(100_000).regex(/\S/, "must not be blank");

export const messageRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/messages",
    summary: "Say something to the Router, or to the Workers of a thread other than main. Answered once it is stored.",
    status: 202,
    body: z.strictObject({
      text: MessageText,
      thread: z
        .string()
        .regex(/^[^\p{Cc}[\]]{1,200}$/u, "must be 1 to 200 characters, with no brackets or line breaks")
        .default(MAIN_THREAD),
    }),
    answer: ReceiptView,
    handle: ({ change, agent, body: { text, thread } }) =>
      change(async (tx) => {
        const refusal = typeof agent === "string" ? agent : undefined;
        const { source = DIRECT_SOURCE } = (await findThread(tx.db, thread)) ?? {};
        if (source !== DIRECT_SOURCE)
          throw new Rejection("conflict", `The thread ${thread} is ${source}'s. Write there, or name another.`);
        const id = await admit(tx, DIRECT, directMessage(thread, text), refusal);
        return { id, thread, cursor: await feedCursor(tx.db), refusal };
      }),
  }),

  defineRoute({
    method: "get",
    path: "/v1/messages/{id}",
    summary: "Learn whether the work that a message caused has ended.",
    answer: ProgressView,
    handle: ({ store, params }) =>
      store.transact(async ({ db }) => ({ ...(await triggerProgress(db, params.id)), cursor: await feedCursor(db) })),
  }),

  defineRoute({
    method: "get",
    path: "/v1/threads/{thread}/messages",
    summary: "Read a thread, oldest first. One in which nothing has been said is empty.",
    query: z.object({
      ...paging,
      after: z.coerce
        .number()
        .int()
        .min(0)
        .max(2 ** 31 - 1)
        .default(0),
      last: z.coerce.number().int().min(1).max(1000).optional().describe("Only this many of the newest."),
    }),
    answer: pageOf(MessageView).extend({ cursor: z.int().describe("The feed from here holds every later message.") }),
    handle: ({ store, params: { thread }, query: { limit, after, last } }) =>
      store.transact(async ({ db }) => {
        const rows = await readMessages(db, thread, { after, last, limit: limit + 1 });
        const page = toPage(
          rows,
          limit,
          ({ position, author, text, at }) => ({ position, from: author, text, at: isoTime(at) }),
          ({ position }) => String(position),
        );
        return { ...page, cursor: await feedCursor(db) };
      }),
  }),
];
