/** What confines this machine's jobs, given what the self-test found and what the policy chooses. */
import { messageOf } from "../../common/problem.ts";
import type { Policy } from "../policy/policy.ts";
import { loadProfile } from "../policy/profile.ts";
import type { SandboxStatus } from "../sandbox/self-test.ts";

interface SandboxFacts {
  sandbox: SandboxStatus["kind"];
  /** Why jobs aren't confined, or can't run, and the fix. */
  sandboxProblem: string | null;
  /** The whole truth in a sentence or two, for the owner. */
  sandboxNotice: string;
}

export function sandboxFacts(tested: SandboxStatus, policy: Policy, home: string): SandboxFacts {
  const { profile, allowUnconfined } = policy;
  const unconfined = (problem: string): SandboxFacts => {
    const effect = allowUnconfined
      ? "Jobs run unconfined, with your whole account and without asking, because the policy has allow_unconfined."
      : "Every job waits for your approval, and then runs unconfined, with your whole account.";
    return { sandbox: "none", sandboxProblem: problem, sandboxNotice: `No sandbox is in force. ${effect}\n${problem}` };
  };
  try {
    if (!loadProfile(profile, home).confined) {
      return unconfined(`The policy's profile is "${profile}". Set it to "workspace" to confine jobs.`);
    }
  } catch (error) {
    const problem = messageOf(error);
    return { sandbox: tested.kind, sandboxProblem: problem, sandboxNotice: `New jobs wait. ${problem}` };
  }
  if (tested.kind === "none") return unconfined(tested.problem);
  const sandboxNotice = `Jobs run in a ${tested.kind} sandbox, with the profile "${profile}".`;
  return { sandbox: tested.kind, sandboxProblem: null, sandboxNotice };
}
