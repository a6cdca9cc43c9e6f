import type { INCIDENT_KINDS, INCIDENT_STATES, PROPOSAL_STATES } from "../../common/api/states.ts";
export type IncidentKind = (typeof INCIDENT_KINDS)[number];
export const CONDUCTS = ["progressing", "stuck", "off_course"] as const;

export interface WatchdogTables {
  incidents: {
    id: string;
    /** Identifies the problem. At most one incident with each key is open. */
    key: string;
    kind: IncidentKind;
    state: (typeof INCIDENT_STATES)[number];
    text: string;
    sessionId: string | null;
    /** The repairs that were made, as a JSON list. */
    repairs: string;
    /** How bad it was when it opened, or last escalated. */
    measure: number;
    isAlertDue: 0 | 1;
    openedAt: number;
    closedAt: number | null;
  };
  /**
   * The Watchdog's latest review of a Worker. `shownSteps` is the session's step count when the Watchdog was last shown
   * it. `judgedSteps` is the count at the review that gave `verdict`.
   */
  judgements: {
    taskId: string;
    shownAt: number;
    shownSteps: number;
    isPending: 0 | 1;
    judgedSteps: number | null;
    verdict: (typeof CONDUCTS)[number] | null;
    evidence: string | null;
  };
  questions: { id: string; text: string; seq: number; answer: string | null; askedAt: number };
  /** `base` is what the release or the settings say, and `text` what is in force. */
  tunables: { target: string; base: string; text: string };
  proposals: {
    id: string;
    target: string;
    before: string;
    after: string;
    why: string;
    state: (typeof PROPOSAL_STATES)[number];
    version: number | null;
    createdAt: number;
    decidedAt: number | null;
  };
}
