import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { requireIdentity } from "../link/identity.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { ownProgram } from "../processes/own-program.ts";
import { programPath } from "../processes/programs.ts";
import { serviceFor } from "../service/choose.ts";
import { serviceHealth, untilLinked } from "../service/health.ts";
import { saveServiceRecord } from "../service/record.ts";
import { runningDaemon } from "../service/running.ts";

/** These belong to one login, and the service gets its own. */
const OF_THE_SESSION = /^(SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR|TMPDIR|TEMP|TMP)$/i;
const FILES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];
const JOBS_CARRY_ON = "Running jobs carry on; `farhand-daemon pause` stops them.";

export async function install({ print }: { print?: string | true } = {}): Promise<void> {
  const paths = statePaths();
  const service = serviceFor(paths, typeof print === "string" ? print : undefined);
  const program = ownProgram();
  const definition = service.definition([...program, "run", "--service", paths.home]);
  if (print) return void process.stdout.write(definition);

  requireIdentity(paths);
  const former = requireNoForegroundDaemon(paths);
  await service.install(definition);
  saveServiceRecord(paths, { program, environment: environmentToKeep() });
  console.log(`Installed ${service.title} (${service.path}).`);
  await restartAndWait(paths, former).finally(async () => {
    for (const flaw of (await serviceHealth(paths))?.flaws ?? []) console.log(flaw);
  });
}

function environmentToKeep(): Record<string, string> {
  const lasting = Object.entries(inheritedEnvironment()).filter(([name]) => !OF_THE_SESSION.test(name));
  const absolute = lasting.map(([name, value]) => [name, value && FILES.includes(name) ? resolve(value) : value]);
  return { ...Object.fromEntries(absolute), PATH: programPath() };
}

export async function uninstall(): Promise<void> {
  const paths = statePaths();
  const service = serviceFor(paths);
  if (!existsSync(paths.service) && !existsSync(service.path)) return console.log("No service is installed.");
  await service.uninstall();
  if (runningDaemon(paths)?.note?.isService) {
    throw new Problem("The service's daemon is still running.", "Run this again from a login of its own user.");
  }
  rmSync(paths.service, { force: true });
  console.log(`Removed ${service.title}. The pairing, policy and secrets are kept. ${JOBS_CARRY_ON}`);
}

export async function start(): Promise<void> {
  const paths = requireService();
  const note = runningDaemon(paths)?.note;
  if (note?.isService && note.linked)
    console.log(`The daemon is already running, and linked to the brain at ${note.address}.`);
  else await restart();
}

export async function restart(): Promise<void> {
  const paths = requireService();
  await restartAndWait(paths, requireNoForegroundDaemon(paths));
}

export async function stop(): Promise<void> {
  await serviceFor(requireService()).stop();
  console.log(`Stopped the service. ${JOBS_CARRY_ON}`);
}

async function restartAndWait(paths: StatePaths, formerPid: number | undefined): Promise<void> {
  const broken = (await serviceHealth(paths))?.flaws.find((flaw) => flaw.startsWith("It can't start"));
  if (broken) throw new Problem(broken);
  await serviceFor(paths).restart();
  const { address } = await untilLinked(paths, formerPid).catch((error) => {
    throw new Problem(
      messageOf(error),
      "The service keeps trying. See `farhand-daemon doctor` and `farhand-daemon logs`.",
    );
  });
  console.log(`The daemon is running, and the brain at ${address} has seen it.`);
}

function requireService(): StatePaths {
  const paths = statePaths();
  if (existsSync(paths.service)) return paths;
  throw new Problem("No service is installed.", "Install one with `farhand-daemon install`.");
}

/** Returns the pid of the service's daemon, if that is running. */
export function requireNoForegroundDaemon(paths: StatePaths): number | undefined {
  const daemon = runningDaemon(paths);
  if (!daemon || (daemon.note?.isService ?? existsSync(paths.service))) return daemon?.pid;
  throw new Problem(
    `A daemon is running in the foreground here (pid ${daemon.pid ?? "unknown"}).`,
    "Stop it, and try again. Its jobs carry on.",
  );
}
