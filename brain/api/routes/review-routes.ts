/** What the owner reads of a task: its story, and its changes as data. */
import { fromJsonString } from "@bufbuild/protobuf";
import { z } from "zod";
import { ReviewView, StoryView } from "../../../common/api/review-views.ts";
import { ReviewSchema } from "../../../common/gen/farhand/v1/review_pb.ts";
import { complaintOf, succeeded } from "../../folders/folder-jobs.ts";
import { reviewView } from "../../folders/reading.ts";
import { startReview } from "../../folders/review.ts";
import { getJob, stopJob } from "../../machines/jobs.ts";
import { readOutput } from "../../machines/output.ts";
import { readStory } from "../../sessions/story.ts";
import { Rejection } from "../../store/rejection.ts";
import { getTask } from "../../tasks/tasks.ts";
import { seqNumber } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";
import { viewWhenEnded } from "./job-routes.ts";

const WAIT_SECONDS = 120;

export const Reviewed = z
  .string()
  .regex(/^\d{1,20}-\w{0,64}$/)
  .optional()
  .describe("The `version` of a review. If the changes are no longer those, nothing is done.");

export const reviewRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/tasks/{id}/story",
    id: "getTaskStory",
    openTo: ["read"],
    summary: "Read what a task's Worker was told, said and did, oldest first. By default, the newest page.",
    query: z.object({ after: seqNumber.optional(), before: seqNumber.optional() }),
    answer: StoryView,
    handle: async ({ store: { db }, params, query }) => readStory(db, (await getTask(db, params.id)).id, query),
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/review",
    id: "readTaskChanges",
    summary: "Read a task's changes from its machine, which must be online: every file, or the lines of one.",
    body: z.strictObject({
      commit: z.string().max(64).optional().describe("Only what this one of its commits changes."),
      path: z.string().max(30_000).optional().describe("Only this file, with up to 2,000 of its lines."),
      skip: z
        .int()
        .min(0)
        .max(2 ** 31)
        .optional()
        .describe("How many files to skip, or lines of the one file."),
      reviewed: Reviewed,
    }),
    answer: ReviewView,
    async handle({ store, fetchers, params, body, signal }) {
      // A review changes nothing, so it needs no idempotency: a repeated request just starts another job.
      const { id, endedAt } = await store.transact(async (tx) =>
        startReview(tx, await getTask(tx.db, params.id), body),
      );
      const { machine, endedAt: hasEnded } = await viewWhenEnded(store, id, WAIT_SECONDS, signal);
      if (!hasEnded) {
        await store.transact((tx) => stopJob(tx, id));
        throw new Rejection(
          "conflict",
          `${machine} didn't list the changes within ${WAIT_SECONDS} seconds. Try again.`,
        );
      }
      const job = await getJob(store.db, id);
      if (!succeeded(job)) throw new Rejection("conflict", complaintOf(job));
      const pieces: Uint8Array[] = [];
      for await (const { data } of readOutput(store, fetchers, id, { offset: 0, follow: false, signal }))
        pieces.push(data);
      const output = Buffer.concat(pieces);
      if (output.length < job.outputSize)
        throw new Rejection("conflict", `Only a part of the changes came from ${machine}. Try again.`);
      return reviewView(fromJsonString(ReviewSchema, output.toString(), { ignoreUnknownFields: true }), endedAt);
    },
  }),
];
