import { MAX_SUMMARY_LENGTH } from "./limits.ts";

/** A job's summary is the start of its command or path. An ellipsis alone could pass for part of that. */
export const withCutSaid = (summary: string) =>
  summary.length === MAX_SUMMARY_LENGTH && summary.endsWith("…") ? `${summary} [cut: the rest is not shown]` : summary;
