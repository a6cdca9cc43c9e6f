import { z } from "zod";
import { INCIDENT_STATES, JOB_STATES, TASK_STATES } from "./states.ts";

export const FeedItem = z.discriminatedUnion("type", [
  z.object({ type: z.literal("message"), thread: z.string(), from: z.enum(["user", "agent"]), text: z.string() }),
  z.object({
    type: z.literal("task"),
    id: z.string(),
    title: z.string(),
    thread: z.string(),
    state: z.enum(TASK_STATES),
    note: z.string().optional(),
    awaitsApproval: z.boolean().optional(),
    followers: z.array(z.string()).optional().describe("Other threads from which it was steered."),
  }),
  z.object({
    type: z.literal("job"),
    id: z.string(),
    scope: z.string(),
    kind: z.string(),
    summary: z.string(),
    state: z.enum(JOB_STATES),
    exitCode: z.int().optional(),
    chore: z.boolean().optional().describe("It tends a task's folder or runs another agent. No Worker wrote it."),
  }),
  z.object({
    type: z.literal("approval"),
    id: z.string(),
    job: z.string(),
    scope: z.string(),
    needs: z.array(z.string()),
    state: z.enum(["open", "settled"]),
  }),
  z.object({ type: z.literal("incident"), id: z.string(), state: z.enum(INCIDENT_STATES) }),
  z.object({ type: z.literal("machine"), name: z.string(), online: z.boolean() }),
  z.object({ type: z.literal("start") }).describe("The first entry on every connection: where it starts from."),
  z.object({ type: z.literal("gap") }).describe("Entries up to this cursor are no longer kept. Read the lists again."),
]);
export type FeedItem = z.infer<typeof FeedItem>;

export const FeedEntry = z
  .intersection(z.object({ cursor: z.int(), at: z.iso.datetime() }), FeedItem)
  .meta({ id: "FeedEntry" });
export type FeedEntry = z.infer<typeof FeedEntry>;

/**
 * A reply that is still being written. Sent only to clients that ask for it, and never stored. Each replaces the last.
 */
export interface PartialReplyEntry {
  type: "partial";
  /** All of the reply so far. Empty if what was being written won't be posted. */
  text: string;
}
