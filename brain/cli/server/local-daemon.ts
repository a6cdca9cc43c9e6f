import { type ChildProcess, execFile, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { z } from "zod";
import { log } from "../../../common/log.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { findMachine } from "../../machines/machines.ts";
import { createInvite } from "../../machines/pairing.ts";
import type { Brain } from "./brain.ts";

/** The daemon of `farhand up`, driven through its own command line like any other. */

const DAEMON = fileURLToPath(new URL("../daemon/farhand-daemon.js", import.meta.url));
const LOCAL_NAME = "local";
const RESTART_WAIT_MS = { first: 500, longest: 30_000 };
const EXIT_REVOKED = 4;

const Status = z.object({
  paired: z.boolean(),
  name: z.string().nullish(),
  caFingerprint: z.string().nullish(),
  workspaces: z.array(z.string()),
  sandboxNotice: z.string(),
});

async function daemonCommand(...args: string[]): Promise<string> {
  try {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [DAEMON, ...args]);
    process.stderr.write(stderr);
    return stdout;
  } catch (error) {
    const said = z.object({ stderr: z.string().trim().min(1) }).safeParse(error).data?.stderr;
    throw new Problem(said ?? messageOf(error));
  }
}

/** Pairs this home's daemon unless it is paired already, and returns its name, default workspace and sandbox. */
export async function pairLocalDaemon({ store, authority, localGrpc }: Brain, workspace: string | undefined) {
  const status = async () => Status.parse(JSON.parse(await daemonCommand("status", "--json")));
  const before = await status();
  if (
    before.paired &&
    before.caFingerprint !== authority.certificate.fingerprint256.replaceAll(":", "").toLowerCase()
  ) {
    throw new Problem(
      `The daemon in this FARHAND_HOME is paired with another brain, as "${before.name}".`,
      "Give `farhand up` a FARHAND_HOME of its own, or run the brain alone with `farhand brain`.",
    );
  }
  if (!before.name || !(await findMachine(store.db, before.name))) {
    const { invite } = await store.transact((tx) => createInvite(tx, authority, { addresses: [localGrpc], url: "" }));
    const folder = workspace ?? before.workspaces[0] ?? process.cwd();
    await daemonCommand("pair", invite, "--name", LOCAL_NAME, "--workspace", folder, "--replace");
  }
  if (workspace) await daemonCommand("workspace", "add", "--default", "--", workspace);
  const { name, workspaces, sandboxNotice } = await status();
  return { name: name ?? LOCAL_NAME, workspace: workspaces[0], sandboxNotice };
}

/** Runs the daemon, again whenever it dies, until `stop` aborts. Its IPC channel ends it if this process is killed. */
export async function keepDaemonRunning({ localGrpc }: Brain, stop: AbortSignal): Promise<void> {
  let daemon: ChildProcess | undefined;
  stop.addEventListener("abort", () => daemon?.kill());
  let waitMs = RESTART_WAIT_MS.first;
  while (!stop.aborted) {
    const startedAt = performance.now();
    daemon = fork(DAEMON, ["run", "--brain", localGrpc], {
      stdio: ["ignore", "inherit", "inherit", "ipc"],
      execArgv: [],
    });
    const [code, signal] = await once(daemon, "exit");
    if (code === EXIT_REVOKED) return;
    if (performance.now() - startedAt > RESTART_WAIT_MS.longest) waitMs = RESTART_WAIT_MS.first;
    // Ctrl-C reaches the daemon too, and may end it first, so this waits before it says anything.
    await sleep(waitMs, undefined, { signal: stop }).catch(() => {});
    if (!stop.aborted) log.warn("The local daemon ended and is being started again", { exit: code ?? signal });
    waitMs = Math.min(waitMs * 2, RESTART_WAIT_MS.longest);
  }
}
