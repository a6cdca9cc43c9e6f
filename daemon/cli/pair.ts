import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { basename } from "node:path";
import { createInterface } from "node:readline/promises";
import { decodeInvite } from "../../common/invite.ts";
import { MACHINE_NAME_PATTERN, MACHINE_NAME_RULE } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";
import { distrustAllPasskeys } from "../approvals/passkeys.ts";
import { Journal } from "../jobs/journal.ts";
import { cancelEverything } from "../jobs/rules.ts";
import { makeStateFolder, type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { readIdentity, saveIdentity } from "../link/identity.ts";
import { pairWithBrain } from "../link/pairing.ts";
import { type Policy, readPolicy } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { realPath } from "../policy/real-path.ts";
import { ownLauncher, PACKAGE_ROOT } from "../processes/own-program.ts";
import { testSandbox } from "../sandbox/self-test.ts";
import { serviceFor } from "../service/choose.ts";
import { addCommand, launcherOf, writeLauncher } from "../service/launcher.ts";
import { offerHosts } from "./offer-hosts.ts";
import { sandboxFacts } from "./sandbox-facts.ts";
import { install, requireNoForegroundDaemon } from "./service.ts";
import { checkedWorkspace } from "./workspace.ts";

interface PairOptions {
  name?: string;
  workspace?: string[];
  approvals?: Policy["approvals"];
  allowUnconfined?: boolean;
  replace?: boolean;
  install?: boolean;
  anyCertificate?: boolean;
}

/** An invite works once, so everything that can fail on this machine is tried before it is spent. */
export async function pair(pastedInvite: string, options: PairOptions): Promise<void> {
  const paths = statePaths();
  const invite = decodeInvite(pastedInvite);
  const name = options.name ?? nameFromHost();
  if (!MACHINE_NAME_PATTERN.test(name)) {
    throw new Problem(`"${name}" can't be a machine's name.`, `Give --name ${MACHINE_NAME_RULE}.`);
  }
  if (!options.replace) requireUnpaired(paths);
  const addWorkspaces = (options.workspace ?? (await askForWorkspace(paths))).map((dir) =>
    checkedWorkspace(dir, paths),
  );
  const { approvals, allowUnconfined } = options;
  const draft = draftPolicy(paths.policy, { addWorkspaces, approvals, allowUnconfined });
  makeStateFolder(paths);
  const isServing = requireNoForegroundDaemon(paths) !== undefined;
  const journal = new Journal(paths.journal);

  const identity = await pairWithBrain(invite, name, options.anyCertificate);
  if (isServing) await serviceFor(paths).stop();
  cancelEverything(journal, "The machine was paired again.");
  distrustAllPasskeys(journal);
  draft.save();
  saveIdentity(paths.identity, identity);
  journal.close();

  console.log(`Paired with the brain at ${identity.addresses[0]} as "${name}".`);
  const launcher = ownLauncher();
  if (launcher && realPath(launcher) === realPath(launcherOf(paths))) {
    writeLauncher(paths, basename(PACKAGE_ROOT));
    console.log(addCommand(paths));
  }
  console.log(`Workspaces: ${draft.policy.workspaces.join(", ")} (set in ${paths.policy}).`);
  console.log(sandboxFacts(await testSandbox(), draft.policy, paths.home).sandboxNotice);
  await offerHosts(paths.policy, draft.policy);
  if (options.install || existsSync(paths.service)) await install();
  else console.log("Start the daemon with `farhand-daemon install`, or in the foreground with `farhand-daemon run`.");
}

function nameFromHost(): string {
  const [host = ""] = hostname().toLowerCase().split(".");
  const words = host.match(/[a-z0-9]+/g) ?? ["machine"];
  return words.join("-").slice(0, 63);
}

function requireUnpaired(paths: StatePaths): void {
  const identity = readIdentity(paths.identity);
  if (!identity || identity.revoked) return;
  throw new Problem(
    `This machine is already paired with the brain at ${identity.addresses[0]} as "${identity.name}".`,
    "Add --replace to give that pairing up.",
  );
}

async function askForWorkspace(paths: StatePaths): Promise<string[]> {
  if (readPolicy(paths.policy)) return [];
  if (!process.stdin.isTTY) {
    throw new Problem("This machine needs a workspace: a folder that jobs may work in.", "Add --workspace DIR.");
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  try {
    return [(await terminal.question(`Which folder may jobs work in? [${process.cwd()}] `)).trim() || "."];
  } finally {
    terminal.close();
  }
}
