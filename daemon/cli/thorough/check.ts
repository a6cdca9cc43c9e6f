/** Helpers for writing checks. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type CommandSchema, JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../../common/problem.ts";
import type { Finding } from "../findings.ts";
import type { Outcome, Trial, TrialJob } from "./trial.ts";

const MAX_QUOTED_LENGTH = 600;
const MAX_QUOTED_LINES = 12;

/** A check throws a Problem if it fails. Each gets its own scope and its own empty folder in the workspace. */
export type Check = (trial: Trial, place: { scope: string; folder: string }) => Promise<Finding>;

export const command = (line: string, more: MessageInitShape<typeof CommandSchema> = {}): TrialJob["operation"] => ({
  case: "command",
  value: { ...more, line },
});

/** With an `outcome`, the failure also says how that job ended. */
export function verify(holds: unknown, failure: string, outcome?: Outcome): asserts holds {
  if (holds) return;
  if (!outcome) throw new Problem(failure);
  const { state, exitCode, reason, output } = outcome;
  const end = state === JobState.EXITED ? `exited with code ${exitCode}` : `is ${JobState[state].toLowerCase()}`;
  // Whole words only, because half of a secret might not be recognised as one.
  const quoted = output.length > MAX_QUOTED_LENGTH ? output.slice(-MAX_QUOTED_LENGTH).replace(/^\S*/, "…") : output;
  const lines = [failure, `The job ${end}. ${reason}`, ...quoted.split(/\r*\n/).slice(-MAX_QUOTED_LINES)];
  throw new Problem(lines.flatMap((line) => line.trim() || []).join("\n"));
}

/** Runs a job that must exit with code 0. */
export async function succeed(trial: Trial, job: TrialJob, failure: string): Promise<Outcome> {
  const outcome = await trial.start(job).ended;
  verify(outcome.state === JobState.EXITED && outcome.exitCode === 0, failure, outcome);
  return outcome;
}

export function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
}

/** Undefined if there is no such file. */
export const textIn = (folder: string, name: string) =>
  existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : undefined;
