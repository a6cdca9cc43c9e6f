import { z } from "zod";

/** What a command wants an ID for. Each of these sets of things has its own idea of which ones fit. */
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
