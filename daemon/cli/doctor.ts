import { delimiter } from "node:path";
import { linkService } from "../../common/grpc.ts";
import { messageOf } from "../../common/problem.ts";
import { LINK_VERSIONS, RELEASE } from "../../common/versions.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { callBrain } from "../link/client.ts";
import { addressesOf, requireIdentity } from "../link/identity.ts";
import type { Policy } from "../policy/policy.ts";
import { findGitBash } from "../processes/git-bash.ts";
import { askLoginShell } from "../processes/login-path.ts";
import { findProgram, programPath } from "../processes/programs.ts";
import { wslVersion } from "../processes/wsl.ts";
import { testSandbox } from "../sandbox/self-test.ts";
import { withStore } from "../secrets/store.ts";
import { serviceHealth } from "../service/health.ts";
import { adoptEnvironment, readServiceRecord } from "../service/record.ts";
import { runningDaemon } from "../service/running.ts";
import { type Finding, type Findings, fail, ok, printFindings, warn } from "./findings.ts";
import { JOBS_WAIT, policyInForce } from "./machine-state.ts";
import { driveWarning, sandboxFacts, sandboxProblemOf } from "./sandbox-facts.ts";
import { requireSoundNode } from "./sound-node.ts";

const MAX_CLOCK_SKEW_MS = 60_000;
const NO_KEYCHAIN_IN_WSL = "WSL comes with no keychain, so use `farhand-daemon secret set NAME --store file` there.";

export async function doctor({ json, thorough }: { json?: boolean; thorough?: boolean }): Promise<void> {
  requireSoundNode();
  printFindings(await (thorough ? tryRealJobs() : checkSetup()), json);
}

/** Gives this process the service's variables. An unreadable record is reported by the service check instead. */
async function actAsService(paths: StatePaths): Promise<void> {
  const record = await Promise.resolve(paths)
    .then(readServiceRecord)
    .catch(() => undefined);
  if (record) adoptEnvironment(record);
}

async function tryRealJobs(): Promise<Findings> {
  await actAsService(statePaths());
  return (await import("./thorough/run-thorough.ts")).runThorough();
}

async function checkSetup(): Promise<Findings> {
  const paths = statePaths();
  const terminalPath = programPath();
  const service = await checkService(paths);
  // Run the other checks in the service's environment.
  await actAsService(paths);
  const { policy, problem } = policyInForce(paths);
  const [brain, sandbox, keychain, PATH] = await Promise.all([
    checkBrain(paths),
    checkSandbox(paths, policy),
    checkKeychain(paths, policy),
    checkPath(terminalPath),
  ]);
  const policyFinding = problem
    ? fail(`${problem.message}\n${JOBS_WAIT}`)
    : policy
      ? ok(paths.policy)
      : warn("Pairing writes it.");
  return { ...brain, policy: policyFinding, sandbox, keychain, PATH, service };
}

async function checkBrain(paths: StatePaths): Promise<{ link: Finding; clock: Finding }> {
  try {
    const identity = requireIdentity(paths);
    const request = { versions: LINK_VERSIONS, certificatePem: identity.certificatePem };
    const { address, response } = await callBrain(
      addressesOf(identity),
      { caPem: identity.caPem, anyCertificate: identity.anyCertificate },
      linkService.probe,
      request,
    );
    const clock = checkClock(Date.now() - Number(response.now));
    if (response.refusal) return { link: fail(response.refusal.message), clock };
    const note = runningDaemon(paths)?.note;
    if (!note || note.linked)
      return { link: ok(`The brain at ${address} knows this machine as "${identity.name}".`), clock };
    const remedy = "If the daemon lacks this terminal's proxy or CA settings, `farhand-daemon install` gives it them.";
    return {
      link: fail(`The brain answers from here, but the daemon has no link.\n${note.problem}\n${remedy}`),
      clock,
    };
  } catch (error) {
    const cause = messageOf(error);
    const remedy = cause.startsWith("Can't reach")
      ? "\nCheck that the brain is running. Behind a proxy or a company's CA, set HTTPS_PROXY or NODE_EXTRA_CA_CERTS and run `farhand-daemon install`."
      : "";
    return { link: fail(cause + remedy), clock: warn("It can be compared with the brain's once the link is mended.") };
  }
}

function checkClock(aheadMs: number): Finding {
  if (Math.abs(aheadMs) <= MAX_CLOCK_SKEW_MS) return ok("It is within a minute of the brain's.");
  const amount = `${Math.round(Math.abs(aheadMs) / 60_000)} min ${aheadMs > 0 ? "ahead of" : "behind"}`;
  return warn(
    `It is ${amount} the brain's. Turn on automatic time on whichever is wrong, or certificates may be refused.`,
  );
}

async function checkSandbox(paths: StatePaths, policy: Policy | undefined): Promise<Finding> {
  const tested = await testSandbox();
  if (!policy) return tested.kind === "none" ? warn(sandboxProblemOf(tested)) : ok(`${tested.kind} works.`);
  const { sandbox, sandboxProblem, sandboxNotice } = sandboxFacts(tested, policy, paths.home);
  if (sandboxProblem !== null) return (sandbox === "none" ? warn : fail)(sandboxNotice);
  return (driveWarning(policy.workspaces) ? warn : ok)(sandboxNotice);
}

async function checkKeychain(paths: StatePaths, policy: Policy | undefined): Promise<Finding> {
  const names = Object.entries(policy?.secrets ?? {}).flatMap(([name, { store }]) =>
    store === "keychain" ? name : [],
  );
  try {
    return await withStore(paths, "keychain", async (store) => {
      if (names.length === 0) await store.get("DOCTOR");
      for (const name of names) {
        if ((await store.get(name)) === undefined)
          return fail(`It has no value for ${name}. Run \`farhand-daemon secret set ${name}\`.`);
      }
      return ok(names.length > 0 ? `It holds ${names.join(", ")}.` : "It answers.");
    });
  } catch (error) {
    const problem = messageOf(error) + (wslVersion() ? `\n${NO_KEYCHAIN_IN_WSL}` : "");
    return names.length > 0 ? fail(problem) : warn(`No secret needs it yet. ${problem}`);
  }
}

async function checkPath(terminalPath: string): Promise<Finding> {
  const remedy =
    "Add it in your shell's profile and restart the daemon, or run `farhand-daemon install` from this terminal.";
  let login: string;
  try {
    if (process.platform === "win32") findGitBash();
  } catch (error) {
    return fail(messageOf(error));
  }
  try {
    login = await askLoginShell();
  } catch (error) {
    return warn(
      `Your login shell didn't give its PATH: ${messageOf(error)}. Look for a prompt or a slow step in its profile.`,
    );
  }
  const jobs = [login, programPath()].join(delimiter);
  const absent = terminalPath.split(delimiter).filter((folder) => !jobs.split(delimiter).includes(folder));
  if (absent.length > 0) return warn(`This terminal has what jobs lack: ${absent.join(", ")}. ${remedy}`);
  if (!findProgram("git", jobs)) return warn("Jobs won't find git. Install it.");
  return ok("Jobs get your login shell's, and find git on it.");
}

async function checkService(paths: StatePaths): Promise<Finding> {
  const health = await serviceHealth(paths);
  const daemon = runningDaemon(paths);
  if (!health)
    return warn("None is installed, so the daemon runs only when you start it. Run `farhand-daemon install`.");
  if (!daemon)
    return fail(
      [...health.flaws, "It isn't running. Run `farhand-daemon start`, and see `farhand-daemon logs`."].join("\n"),
    );
  const release = daemon.note?.release ?? RELEASE;
  const stale =
    release === RELEASE
      ? []
      : `It runs release ${release}, and this is ${RELEASE}. \`farhand-daemon install\` switches it.`;
  const flaws = health.flaws.concat(stale);
  return flaws.length > 0 ? warn(flaws.join("\n")) : ok(`It runs as ${health.title}.`);
}
