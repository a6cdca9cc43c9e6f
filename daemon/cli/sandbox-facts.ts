/** What confines this machine's jobs, given what the self-test found and what the policy chooses. */
import { messageOf } from "../../common/problem.ts";
import type { Policy } from "../policy/policy.ts";
import { loadProfile } from "../policy/profile.ts";
import { trace } from "../policy/trace.ts";
import { isOnDrive, windowsDrives, wslVersion } from "../processes/wsl.ts";
import type { SandboxStatus } from "../sandbox/self-test.ts";

interface SandboxFacts {
  sandbox: SandboxStatus["kind"];
  /** Why jobs aren't confined, or can't run, and the fix. */
  sandboxProblem: string | null;
  /** A full summary for the owner, in a sentence or two. */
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
  if (tested.kind === "none") return unconfined(sandboxProblemOf(tested));
  const confined = `Jobs run in a ${tested.kind} sandbox, with the profile "${profile}".`;
  const sandboxNotice = [confined, driveWarning(policy.workspaces)].filter(Boolean).join("\n");
  return { sandbox: tested.kind, sandboxProblem: null, sandboxNotice };
}

/** Under WSL 1, nothing that the self-test advises would help. */
export function sandboxProblemOf({ problem }: { problem: string }, wsl = wslVersion()): string {
  if (wsl !== 1) return problem;
  return "WSL 1 can't run a sandbox. In Windows, run `wsl --set-version NAME 2` with this distribution's name from `wsl --list`.";
}

/** The sandbox hides a file by its path, but a Windows drive also opens that file under other spellings. */
export function driveWarning(workspaces: string[], drives = windowsDrives()): string | undefined {
  const onDrives = workspaces.filter((workspace) => isOnDrive(trace(workspace).real, drives));
  if (onDrives.length === 0) return undefined;
  return (
    `On a Windows drive, jobs are slow and may get at a hidden or protected file by another spelling, such as .ENV. ` +
    `Move these workspaces into your Linux home: ${onDrives.join(", ")}.`
  );
}
