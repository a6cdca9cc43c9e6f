import { createHash, X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { tryLock } from "../../common/lock.ts";
import { messageOf } from "../../common/problem.ts";
import { readIdentity } from "../link/identity.ts";
import { readPolicy } from "../policy/policy.ts";
import { type StatePaths, statePaths } from "../state-folder.ts";
import { HOW_TO_PAIR, UNCONFINED } from "./notices.ts";

export function status(options: { json?: boolean }): void {
  const facts = gather(statePaths());
  console.log(options.json ? JSON.stringify(facts) : describe(facts));
}

function gather(paths: StatePaths) {
  const identity = readIdentity(paths.identity);
  return {
    paired: identity !== undefined,
    revoked: identity?.revoked ?? false,
    name: identity?.name ?? null,
    addresses: identity?.addresses ?? [],
    caFingerprint: identity ? createHash("sha256").update(new X509Certificate(identity.caPem).raw).digest("hex") : null,
    ...daemonFacts(paths.lock),
    policy: paths.policy,
    ...policyFacts(paths.policy),
    sandbox: "none",
  };
}

function daemonFacts(lockPath: string): { running: boolean; pid: number | null } {
  const lock = existsSync(lockPath) ? tryLock(lockPath) : undefined;
  if (lock && !lock.held) return { running: true, pid: lock.holderPid ?? null };
  lock?.release();
  return { running: false, pid: null };
}

function policyFacts(path: string): { workspaces: string[]; policyProblem: string | null } {
  try {
    return { workspaces: readPolicy(path)?.workspaces ?? [], policyProblem: null };
  } catch (error) {
    return { workspaces: [], policyProblem: messageOf(error) };
  }
}

function describe(facts: ReturnType<typeof gather>): string {
  if (!facts.paired) return `This machine isn't paired with a brain.\n${HOW_TO_PAIR}`;
  return [
    `Machine:    ${facts.name}${facts.revoked ? ` (revoked). ${HOW_TO_PAIR}` : ""}`,
    `Brain:      ${facts.addresses.join(", ")}`,
    `Daemon:     ${facts.running ? `running (pid ${facts.pid})` : "not running; start it with `farhand-daemon run`"}`,
    `Policy:     ${facts.policyProblem?.replace("\n", " ") ?? facts.policy}`,
    `Workspaces: ${facts.workspaces.join(", ") || "none"}`,
    UNCONFINED,
  ].join("\n");
}
