import { z } from "zod";
import { isoTime, MessageView, ProgressView, ReceiptView } from "../../../common/api/views.ts";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../../common/limits.ts";
import { outcomeBesideTasks, triggerProgress } from "../../intake/trigger-progress.ts";
import { feedCursor } from "../../store/feed.ts";
import { MAIN_THREAD, readMessages } from "../../threads/threads.ts";
import { threadIdFor } from "../../threads/token-threads.ts";
import { storeAttachment } from "../../triggers/attachments.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";
import { lastCursorForOutsider } from "../outsider-views.ts";
import { sendMessage } from "../send-message.ts";

const MAX_TEXT_LENGTH = 100_000;
export const MessageText = z.string().max(MAX_TEXT_LENGTH).regex(/\S/, "must not be blank");

const Folder = z.string().min(1).max(4096).optional();

export const messageRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/attachments",
    id: "uploadAttachment",
    openTo: ["outsider"],
    summary: `Upload a file of up to ${MAX_ATTACHMENT_BYTES / 2 ** 20} MiB, for one message to name within a day.`,
    // Base64 adds a third.
    maxBodyBytes: 1.4 * MAX_ATTACHMENT_BYTES,
    body: z.strictObject({
      name: z.string().min(1).max(1000),
      data: z
        .string()
        .regex(/^[A-Za-z0-9+/]*={0,2}$/, "must be base64")
        .describe("The file's bytes, in base64."),
    }),
    answer: z.object({ id: z.string() }),
    handle: ({ change, caller, body: { name, data } }) =>
      change(async (tx) => ({ id: await storeAttachment(tx, name, Buffer.from(data, "base64"), caller.outsider) })),
  }),

  defineRoute({
    method: "post",
    path: "/v1/messages",
    id: "sendMessage",
    openTo: ["outsider"],
    summary: "Say something to the Router, or to the Workers of a thread other than main. Answered once it is stored.",
    status: 202,
    body: z
      .strictObject({
        text: z.string().max(MAX_TEXT_LENGTH).describe("It may be blank only if there are attachments."),
        thread: z
          .string()
          .regex(/^[^\p{Cc}[\]]{1,200}$/u, "must be 1 to 200 characters, with no brackets or line breaks")
          .default(MAIN_THREAD),
        attachments: z.array(z.string().max(64)).max(MAX_ATTACHMENTS).optional().describe("Ids of uploaded files."),
        folder: Folder.describe("Where the work is to be done: a path, or a folder's name in a workspace."),
        cwd: Folder.describe("Where the message was typed. The Router is told."),
        machine: z.string().max(200).optional().describe("The machine that has that folder."),
      })
      .refine(({ text, attachments }) => /\S/.test(text) || attachments?.length, {
        path: ["text"],
        error: "must not be blank",
      }),
    answer: ReceiptView,
    handle: (call) => call.change((tx) => sendMessage(tx, call, call.body)),
  }),

  defineRoute({
    method: "get",
    path: "/v1/messages/{id}",
    id: "getMessageProgress",
    openTo: ["read", "outsider"],
    summary: "Learn whether the work that a message caused has ended.",
    answer: ProgressView,
    handle: ({ store, params, caller: { outsider } }) =>
      store.transact(async ({ db }) => ({
        ...(await triggerProgress(db, params.id, outsider)),
        outcome: await outcomeBesideTasks(db, params.id),
        cursor: await (outsider ? lastCursorForOutsider(db, outsider) : feedCursor(db)),
      })),
  }),

  defineRoute({
    method: "get",
    path: "/v1/threads/{thread}/messages",
    id: "listMessages",
    openTo: ["read", "outsider"],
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
    handle: ({ store, caller, params: { thread }, query: { limit, after, last } }) =>
      store.transact(async ({ db }) => {
        const rows = await readMessages(db, threadIdFor(caller.outsider, thread), { after, last, limit: limit + 1 });
        const page = toPage(
          rows,
          limit,
          ({ position, author, text, files, at }) => ({
            position,
            from: author,
            text,
            files: files ? JSON.parse(files) : undefined,
            at: isoTime(at),
          }),
          ({ position }) => String(position),
        );
        return { ...page, cursor: await feedCursor(db) };
      }),
  }),
];
