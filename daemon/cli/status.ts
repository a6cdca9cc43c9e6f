import { createHash, X509Certificate } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { messageOf } from "../../common/problem.ts";
import { visibleText } from "../../common/visible.ts";
import { trustedPasskeys } from "../approvals/passkeys.ts";
import { openApprovals } from "../approvals/records.ts";
import { Journal } from "../jobs/journal.ts";
import { makeRoom } from "../jobs/reserve.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { addressesOf, HOW_TO_PAIR, readIdentity } from "../link/identity.ts";
import { formatHostRule } from "../policy/host-rule.ts";
import { type Policy, parsePolicy } from "../policy/policy.ts";
import { type SandboxStatus, testSandbox } from "../sandbox/self-test.ts";
import { serviceHealth } from "../service/health.ts";
import { runningDaemon } from "../service/running.ts";
import { describeLimits, limitFacts } from "./limit-facts.ts";
import { JOBS_WAIT, policyInForce } from "./machine-state.ts";
import { sandboxFacts } from "./sandbox-facts.ts";

const LABEL_WIDTH = 12;

type Facts = Awaited<ReturnType<typeof gather>>;

export async function status(options: { json?: boolean }): Promise<void> {
  const facts = await gather(statePaths());
  console.log(options.json ? JSON.stringify(facts) : visibleText(describe(facts)));
}

async function gather(paths: StatePaths) {
  makeRoom(paths.folder);
  const identity = readIdentity(paths.identity);
  const daemon = daemonFacts(paths);
  const { policy, problem } = policyInForce(paths);
  const shown = policy ?? parsePolicy({ workspaces: [] }, paths.policy);
  const tested = (daemon.running && daemonsTest(paths)) || (await testSandbox());
  return {
    paired: identity !== undefined,
    revoked: identity?.revoked ?? false,
    name: identity?.name ?? null,
    addresses: identity ? addressesOf(identity) : [],
    caFingerprint: identity ? createHash("sha256").update(new X509Certificate(identity.caPem).raw).digest("hex") : null,
    ...daemon,
    service: (await serviceHealth(paths)) ?? null,
    ...journalFacts(paths.journal),
    policy: paths.policy,
    policyProblem: problem?.message ?? null,
    lastGoodPolicyInForce: Boolean(problem && policy),
    ...policyFacts(shown),
    limits: limitFacts(shown, paths, daemon.pid),
    ...sandboxFacts(tested, shown, paths.home),
  };
}

function daemonFacts(paths: StatePaths) {
  const daemon = runningDaemon(paths);
  const note = daemon?.note;
  return {
    running: daemon !== undefined,
    pid: daemon?.pid ?? null,
    version: note?.release ?? null,
    linkedTo: note?.linked ? note.address : null,
    linkProblem: note && !note.linked ? note.problem : null,
  };
}

/**
 * The running daemon's sandbox self-test. The daemon uses that result, which it got at startup in its own environment.
 */
function daemonsTest(paths: StatePaths): SandboxStatus | undefined {
  try {
    return JSON.parse(readFileSync(paths.sandboxTest, "utf8"));
  } catch {
    // The daemon is only just starting.
    return undefined;
  }
}

function journalFacts(path: string) {
  const none = { paused: false, waitingApprovals: 0, passkeys: 0, journalProblem: null };
  if (!existsSync(path)) return none;
  try {
    const journal = new Journal(path);
    const [waitingApprovals, passkeys] = [openApprovals(journal).length, trustedPasskeys(journal).length];
    return { ...none, paused: journal.isPaused, waitingApprovals, passkeys };
  } catch (error) {
    return { ...none, journalProblem: messageOf(error) };
  }
}

function policyFacts({ workspaces, profile, approvals, brainApprovesUnconfined, allowUnconfined, ...policy }: Policy) {
  return {
    ...{ workspaces, profile, approvals, brainApprovesUnconfined, allowUnconfined },
    hosts: policy.hosts.map(formatHostRule),
    publicHosts: policy.publicHosts.map(formatHostRule),
    secrets: Object.entries(policy.secrets).map(([name, { hosts, store, exposed }]) => ({
      name,
      hosts: hosts.map(formatHostRule),
      store,
      exposed,
    })),
    sshLogins: Object.keys(policy.sshLogins),
    signsCommits: policy.signing !== undefined,
  };
}

function describe(facts: Facts): string {
  if (!facts.paired) return `This machine isn't paired with a brain.\n${HOW_TO_PAIR}`;
  const lastGood = facts.lastGoodPolicyInForce
    ? " The last good policy stays in force for running jobs, and is shown here."
    : "";
  const secrets = facts.secrets.map(
    ({ name, hosts, store, exposed }) => `${name} (${store} store${exposed ? ", exposed" : ""}) ${hosts.join(", ")}`,
  );
  const rows = {
    Machine: `${facts.name}${facts.revoked ? ` (revoked). ${HOW_TO_PAIR}` : ""}`,
    Brain: facts.addresses.join(", "),
    Daemon: facts.running
      ? `running (pid ${facts.pid}${facts.version ? `, release ${facts.version}` : ""})`
      : `not running; start it with \`farhand-daemon ${facts.service ? "start" : "run"}\``,
    Link: facts.linkedTo ? `up, to ${facts.linkedTo}` : facts.linkProblem && `down. ${facts.linkProblem}`,
    Service: facts.service
      ? [facts.service.title, ...facts.service.flaws].join("\n")
      : "none; see `farhand-daemon install`",
    Paused: facts.paused && "yes: no job starts until `farhand-daemon resume`",
    Journal: facts.journalProblem,
    Policy: facts.policyProblem ? `${facts.policyProblem}\n${JOBS_WAIT}${lastGood}` : facts.policy,
    Workspaces: facts.workspaces.join(", ") || "none",
    Sandbox: facts.sandboxNotice,
    Hosts: [...facts.hosts, ...facts.publicHosts].join(", ") || "none; jobs ask for each",
    Secrets: secrets.join("\n") || "none",
    SSH: `${facts.sshLogins.join(", ") || "no logins"}; commits are ${facts.signsCommits ? "signed" : "unsigned"} (\`farhand-daemon ssh\`)`,
    Limits: describeLimits(facts.limits),
    Approvals: approvalsLine(facts),
  };
  return Object.entries(rows)
    .flatMap(([label, text]) => (text ? `${label}:`.padEnd(LABEL_WIDTH) + indented(text) : []))
    .join("\n");
}

const indented = (text: string) => text.replaceAll("\n", `\n${" ".repeat(LABEL_WIDTH)}`);

function approvalsLine({ approvals, brainApprovesUnconfined, waitingApprovals, passkeys }: Facts): string {
  const relayed = `here or through the brain, ${brainApprovesUnconfined ? "even" : "but not"} for unconfined jobs`;
  const waiting = waitingApprovals > 0 ? `${waitingApprovals} waiting (\`farhand-daemon approvals\`)` : "none waiting";
  const local = passkeys > 0 ? "here, or with a passkey (`farhand-daemon passkey list`)" : "only at this machine";
  return `${waiting}; answered ${approvals === "brain" ? relayed : local}`;
}
