import { z } from "zod";

/** The kinds of ID that a command can ask for. Each kind has its own rule for which items match. */
export const ID_SETS = [
  "task",
  "open-task",
  "changed-task",
  "task-to-review",
  "applied-task",
  "job",
  "open-job",
  "file",
  "session",
  "note",
  "proposal",
] as const;
export type IdSet = (typeof ID_SETS)[number];

export const CandidateView = z
  .object({ id: z.string(), about: z.string().describe("A few words that identify it.") })
  .meta({ id: "CandidateView" });
export type CandidateView = z.infer<typeof CandidateView>;
