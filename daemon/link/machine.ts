import { hostname } from "node:os";
import { MAX_REASON_LENGTH } from "../../common/limits.ts";
import { FOLDER_VERSION } from "../../common/versions.ts";
import { type Books, isRelayable } from "../approvals/answers.ts";
import { trustedPasskeys } from "../approvals/passkeys.ts";
import { openApprovals } from "../approvals/records.ts";
import { challengeOf, isSignable } from "../approvals/signed-answers.ts";
import { formatHostRule } from "../policy/host-rule.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import { describeSystem } from "../processes/system.ts";
import type { ProjectWatch } from "../projects/project-watch.ts";
import type { OwnerWatch } from "../runner/owner-watch.ts";
import type { Runner } from "../runner/runner.ts";

/** The parts of the daemon that a link uses. */
export interface Machine extends Books {
  runner: Runner;
  policy: LivePolicy;
  owner: OwnerWatch;
  projects: ProjectWatch;
  spool: string;
  /** The sandbox that a job gets by default under the current policy. */
  sandboxInForce(): string;
}

export function infoOf({ policy, journal, sandboxInForce }: Machine) {
  const { workspaces, secrets, allowUnconfined, mcpServers, problem } = policy.current();
  return {
    platform: process.platform,
    arch: process.arch,
    hostname: hostname(),
    ...describeSystem(),
    workspaces,
    sandbox: sandboxInForce(),
    allowsUnconfined: allowUnconfined,
    secrets: Object.entries(secrets).map(([name, { hosts, exposed }]) => ({
      name,
      hosts: hosts.map(formatHostRule),
      exposed,
    })),
    mcpServers,
    folderVersion: FOLDER_VERSION,
    servesPorts: true,
    passkeyCodes: trustedPasskeys(journal).map(({ code }) => code),
    paused: journal.isPaused,
    policyProblem: problem?.slice(0, MAX_REASON_LENGTH) ?? "",
  };
}

export function approvalsOf({ journal, policy }: Machine) {
  const inForce = policy.current();
  const approvals = openApprovals(journal).map((approval) => {
    const { id, jobId, needs, path, refusal } = approval;
    const relayable = isRelayable(approval, inForce);
    const challenge = !relayable && isSignable(journal, approval, inForce) ? challengeOf(journal, approval) : "";
    return { id, jobId, needs, path, relayable, challenge, refusal };
  });
  return { approvals };
}
