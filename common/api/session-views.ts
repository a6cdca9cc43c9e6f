import { z } from "zod";
import { CONDITIONS } from "./states.ts";

/** The API's types for sessions. Fields may be added, but never renamed or removed. */

const time = z.iso.datetime();

export const SessionView = z
  .object({
    id: z.string(),
    role: z.string(),
    state: z.enum(["active", "paused", "ended"]),
    title: z.string().optional().describe("Its task's, or whose threads a shared Router serves."),
    model: z.string().optional().describe("If a fork gave it one in place of its role's."),
    fork: z.object({ of: z.string(), step: z.int() }).optional(),
    idle: z.boolean().describe("It has nothing to read, or can't go on without the owner."),
    lastSeq: z.int(),
    prunedSeq: z.int().describe("The events up to this one are past retention."),
    createdAt: time.optional(),
    endedAt: time.optional(),
  })
  .meta({ id: "SessionView" });
export type SessionView = z.infer<typeof SessionView>;

export const EventView = z.looseObject({
  seq: z.int(),
  at: time,
  kind: z
    .string()
    .describe("setup, input, reply, pending, result, call, answer, summary, compaction, failure, or else damaged."),
});
export type EventView = z.infer<typeof EventView>;

export const OutlineView = z
  .object({
    seq: z.int(),
    at: time,
    source: z.string().describe("An input's source, or else the event's kind."),
    text: z.string().describe("Its start."),
    call: z.int().optional().describe("For a program's call or its answer: the call's number in that program."),
  })
  .meta({ id: "OutlineView" });
export type OutlineView = z.infer<typeof OutlineView>;

export const FoundEventView = z
  .object({
    session: z.string(),
    seq: z.int(),
    kind: z.string(),
    at: time,
    snippet: z.string(),
  })
  .meta({ id: "FoundEventView" });
export type FoundEventView = z.infer<typeof FoundEventView>;

export const RequestView = z
  .object({
    request: z.looseObject({ prompt: z.string(), tools: z.array(z.unknown()), messages: z.array(z.unknown()) }),
    requestHash: z.string().describe("SHA-256 of the request's JSON, as recorded when it was sent."),
    matches: z.boolean(),
  })
  .meta({ id: "RequestView" });
export type RequestView = z.infer<typeof RequestView>;

export const ReplayView = z
  .object({
    matched: z.int(),
    pruned: z.int().describe("Steps whose window is past retention."),
    mismatches: z.array(z.object({ seq: z.int(), problem: z.string() })),
    next: z.int().optional(),
  })
  .meta({ id: "ReplayView" });
export type ReplayView = z.infer<typeof ReplayView>;

export const DiagnosisView = z
  .object({
    condition: z.enum(CONDITIONS),
    text: z.string(),
    step: z.int().optional(),
    model: z.string().optional(),
    lastInput: z.object({ seq: z.int(), text: z.string() }).optional(),
    fault: z.string().optional(),
    retrying: z.boolean(),
    repairable: z.boolean(),
  })
  .meta({ id: "DiagnosisView" });
export type DiagnosisView = z.infer<typeof DiagnosisView>;

export const ProbeView = z
  .object({
    verdict: z.string(),
    sessionFailure: z.string().optional(),
    freshFailure: z.string().optional(),
  })
  .meta({ id: "ProbeView" });
export type ProbeView = z.infer<typeof ProbeView>;
