/** The state that the owner's commands act on. They use the journal directly, so they work without a running daemon. */
import { Problem } from "../../common/problem.ts";
import type { Books } from "../approvals/answers.ts";
import { openAudit } from "../audit/audit.ts";
import { Journal } from "../jobs/journal.ts";
import { makeStateFolder, type StatePaths } from "../jobs/state-folder.ts";
import { noPolicy, readLastGoodPolicy } from "../policy/live-policy.ts";
import { type Policy, readPolicy } from "../policy/policy.ts";

export const JOBS_WAIT = "New jobs wait until the policy is corrected.";

export function openBooks(paths: StatePaths): Books {
  makeStateFolder(paths);
  return { journal: new Journal(paths.journal), audit: openAudit(paths) };
}

/** The policy that a daemon would use. If the file is broken, this is the last good policy, and `problem` says why. */
export function policyInForce(paths: StatePaths): { policy?: Policy; problem?: Problem } {
  try {
    const policy = readPolicy(paths.policy);
    if (policy) return { policy };
    const lastGood = readLastGoodPolicy(paths.policy);
    return { policy: lastGood, problem: lastGood && noPolicy(paths.policy) };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return { policy: readLastGoodPolicy(paths.policy), problem: error };
  }
}
