import { z } from "zod";
import { OUTCOMES, ROUTES } from "./states.ts";

export const TriggerView = z
  .object({
    id: z.string(),
    source: z.string(),
    thread: z.string(),
    sender: z.string(),
    trust: z.enum(["owner", "outsider"]),
    text: z.string(),
    route: z.enum(ROUTES).describe("Where the access sent it."),
    outcome: z.enum(OUTCOMES),
    why: z.string(),
    receivedAt: z.iso.datetime(),
  })
  .meta({ id: "TriggerView" });
export type TriggerView = z.infer<typeof TriggerView>;

export const TrialView = z
  .object({
    tried: z.int(),
    items: z
      .array(TriggerView.extend({ would: z.string(), because: z.string() }))
      .describe("Those that would go otherwise."),
  })
  .meta({ id: "TriggerTrialView" });
export type TrialView = z.infer<typeof TrialView>;

export const SourceView = z
  .object({
    name: z.string(),
    trouble: z.string().optional(),
    since: z.iso.datetime().optional(),
  })
  .meta({ id: "SourceView" });
export type SourceView = z.infer<typeof SourceView>;

export const HOOK_REFUSALS = ["unknown", "unsigned", "signature", "size", "body", "busy"] as const;
export type HookRefusal = (typeof HOOK_REFUSALS)[number];

export const RefusedHookView = z
  .object({
    source: z.string().optional().describe("Left out for requests to a hook that isn't set up."),
    reason: z.enum(HOOK_REFUSALS),
    why: z.string().describe("The reason in words, with what to do."),
    count: z.int(),
    lastAt: z.iso.datetime(),
  })
  .meta({ id: "RefusedHookView" });
export type RefusedHookView = z.infer<typeof RefusedHookView>;

export const CheckView = z.object({ name: z.string(), ok: z.boolean(), detail: z.string() }).meta({ id: "CheckView" });
export type CheckView = z.infer<typeof CheckView>;
