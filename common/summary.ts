import { MAX_SUMMARY_LENGTH } from "./limits.ts";

/** Says so if a job's summary was truncated. An ellipsis alone could be mistaken for part of the command or path. */
export const withCutSaid = (summary: string) =>
  summary.length === MAX_SUMMARY_LENGTH && summary.endsWith("…") ? `${summary} [cut: the rest is not shown]` : summary;
