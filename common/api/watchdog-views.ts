import { z } from "zod";
import { INCIDENT_KINDS, INCIDENT_STATES, PROPOSAL_STATES } from "./states.ts";

const time = z.iso.datetime();

export const IncidentView = z
  .object({
    id: z.string(),
    kind: z.enum(INCIDENT_KINDS),
    state: z.enum(INCIDENT_STATES),
    text: z.string(),
    session: z.string().optional(),
    repairs: z.array(z.string()),
    openedAt: time,
    closedAt: time.optional(),
  })
  .meta({ id: "IncidentView" });
export type IncidentView = z.infer<typeof IncidentView>;

export const WatchdogView = z
  .object({ running: z.boolean(), lastLookAt: time.optional() })
  .meta({ id: "WatchdogView" });
export const QuestionView = z
  .object({
    id: z.string(),
    text: z.string(),
    answer: z.string().optional(),
    watchdog: WatchdogView,
  })
  .meta({ id: "QuestionView" });
export type QuestionView = z.infer<typeof QuestionView>;

export const ProposalView = z
  .object({
    id: z.string(),
    target: z.string(),
    state: z.enum(PROPOSAL_STATES),
    version: z.int().optional().describe("Of its target, counted from the first change that was applied."),
    why: z.string(),
    diff: z.string(),
    createdAt: time,
    decidedAt: time.optional(),
  })
  .meta({ id: "ProposalView" });
export type ProposalView = z.infer<typeof ProposalView>;
