/** The requests that a client may send. Fields that aren't named here are ignored, as A2A asks. */
import { z } from "zod";
import { Id, optional, Part } from "../../calls/a2a/protocol.ts";

const MAX_PARTS = 100;
const STATES = "UNSPECIFIED SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED";

export const RequestId = z.union([z.string().max(500), z.number(), z.null()]);
export const Envelope = z.object({
  jsonrpc: z.literal("2.0"),
  id: RequestId,
  method: z.string().max(200),
  params: z.unknown().optional(),
});

const historyLength = optional(z.int().min(0));
const hasOneContent = ({ text, raw, url, data }: Part) =>
  [text, raw, url, data].filter((content) => content !== undefined && content !== null).length === 1;
const parts = z.array(Part.refine(hasOneContent, "must have one of text, raw, url and data"));

export const SendRequest = z.object({
  message: z.object({
    messageId: Id,
    contextId: optional(Id),
    taskId: optional(Id),
    role: z.literal("ROLE_USER"),
    // The length is checked first, so that a huge list costs nothing.
    parts: z.array(z.unknown()).min(1).max(MAX_PARTS).pipe(parts),
  }),
  configuration: optional(
    z.object({
      historyLength,
      returnImmediately: optional(z.boolean()),
      taskPushNotificationConfig: optional(z.object({})),
    }),
  ),
});
export type Message = z.infer<typeof SendRequest>["message"];

export const TaskRequest = z.object({ id: Id, historyLength });

export const ListRequest = z.object({
  contextId: optional(Id),
  status: optional(z.enum(STATES.split(" ").map((state) => `TASK_STATE_${state}`))),
  pageSize: optional(z.int().min(1).max(100)),
  pageToken: optional(z.string().regex(/^\d{1,15} \w{1,64}$/, "must be the nextPageToken of an earlier answer")),
  historyLength,
  statusTimestampAfter: optional(z.iso.datetime({ offset: true })),
  includeArtifacts: optional(z.boolean()),
});
export type ListRequest = z.infer<typeof ListRequest>;
