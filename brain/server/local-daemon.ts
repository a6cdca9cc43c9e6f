import { z } from "zod";
import { Problem } from "../../common/problem.ts";
import { shellWord } from "../../common/shell-word.ts";
import { loadAuthority } from "../machines/authority.ts";
import { findMachine, wasRevoked } from "../machines/machines.ts";
import { createInvite } from "../machines/pairing.ts";
import { databaseOf } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { openStore, type Store } from "../store/store.ts";
import { DAEMON, daemonCommand } from "./daemon-command.ts";
import { keepRunning, launch } from "./supervise.ts";

/** The daemon of `farhand up`, driven through its own command line like any other. */

const LOCAL_NAME = "local";
const EXIT_REVOKED = 4;

const Status = z.object({
  paired: z.boolean(),
  name: z.string().nullish(),
  caFingerprint: z.string().nullish(),
  workspaces: z.array(z.string()),
  sandboxNotice: z.string(),
});

/**
 * Pairs this home's daemon, unless it is already paired or was revoked. Returns its `name` if it is paired, and a
 * `notice` that tells the owner its status.
 */
export async function pairLocalDaemon(settings: Settings, localGrpc: string, workspace: string | undefined) {
  const store = await openStore({ ...databaseOf(settings), isGuest: true });
  return pairWith(store, localGrpc, workspace).finally(store.close);
}

async function pairWith(store: Store, localGrpc: string, workspace: string | undefined) {
  const authority = await loadAuthority(store);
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
    const name = before.name ?? LOCAL_NAME;
    const folder = workspace ?? before.workspaces[0] ?? process.cwd();
    if (await wasRevoked(store.db, name)) return { name: undefined, notice: revokedNotice(name, folder) };
    const { invite } = await store.transact((tx) => createInvite(tx, authority, { addresses: [localGrpc], url: "" }));
    await daemonCommand("pair", invite, "--name", LOCAL_NAME, "--workspace", folder, "--replace");
  }
  if (workspace) await daemonCommand("workspace", "add", "--default", "--", workspace);
  const { name, workspaces, sandboxNotice } = await status();
  const notice = `This computer is the machine "${name ?? LOCAL_NAME}", and works in ${workspaces[0]}.\n${sandboxNotice}`;
  return { name: name ?? LOCAL_NAME, notice };
}

const revokedNotice = (name: string, folder: string) =>
  `The machine "${name}" was revoked, so this computer runs no jobs. To pair it again, run this in another terminal,
and then restart \`farhand up\`:

  farhand-daemon pair "$(farhand machine invite)" --name ${name} --workspace ${shellWord(folder)} --replace
`;

export function keepDaemonRunning(localGrpc: string, stop: AbortSignal): Promise<void> {
  const start = () => launch(DAEMON, ["run", "--brain", localGrpc]);
  return keepRunning({ name: "local daemon", start, finalCode: EXIT_REVOKED }, stop);
}
