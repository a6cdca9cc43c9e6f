/** The lists of names that the API shows and the brain's tables store. */

export const OPEN_JOB_STATES = ["queued", "awaiting_approval", "running"] as const;

export const JOB_STATES = [...OPEN_JOB_STATES, "exited", "stopped", "denied", "failed", "expired", "lost"] as const;

const OPEN_TASK_STATES = ["queued", "working", "waiting_machine", "waiting_user", "paused"] as const;

export const TASK_STATES = [...OPEN_TASK_STATES, "done", "failed", "cancelled"] as const;

export const DECISIONS = ["approve", "approve_for_task", "deny"] as const;

export const PURPOSES = ["turn", "continuation", "summary", "probe", "trial"] as const;

export const FOLDER_KINDS = ["clone", "in_place", "plain", "scratch"] as const;

export const REVIEWS = ["pending", "accepted", "discarded"] as const;

export const ROUTES = ["router", "workers", "candidate", "ignored"] as const;

/**
 * A trigger is `held` until its batch is due, `waiting` until the Router reads it, and `dropped` if it led to nothing.
 */
export const OUTCOMES = ["ignored", "held", "waiting", "passed", "task", "replied", "dropped"] as const;

export const INCIDENT_KINDS = [
  ...(["brain", "database", "disk", "stalled", "provider", "log", "outbox", "source", "machine", "job"] as const),
  ...(["loop", "spend", "stuck", "off_course"] as const),
] as const;

export const INCIDENT_STATES = ["open", "escalated", "closed"] as const;

export const PROPOSAL_STATES = ["open", "applied", "rejected", "rolled_back"] as const;

export const CONDITIONS = ["well", "cut", "waiting", "failing", "damaged"] as const;

export const TOKEN_SCOPES = ["full", "read", "outsider"] as const;

export const TRIGGER_STATES = ["working", "stalled", "settled"] as const;
