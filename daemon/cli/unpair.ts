import { existsSync, rmSync } from "node:fs";
import { linkService } from "../../common/grpc.ts";
import { messageOf } from "../../common/problem.ts";
import { distrustAllPasskeys } from "../approvals/passkeys.ts";
import { cancelEverything } from "../jobs/rules.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { callBrain } from "../link/client.ts";
import { addressesOf, readIdentity } from "../link/identity.ts";
import { serviceFor } from "../service/choose.ts";
import { adoptEnvironment, readServiceRecord } from "../service/record.ts";
import { openBooks } from "./machine-state.ts";
import { requireJobsStopped } from "./pause.ts";
import { requireNoForegroundDaemon } from "./service.ts";

/** Works without reaching the brain, since a brain that is gone for good is one reason to unpair. */
export async function unpair(): Promise<void> {
  const paths = statePaths();
  const identity = readIdentity(paths.identity);
  if (!identity) return console.log("This machine isn't paired with a brain.");
  requireNoForegroundDaemon(paths);
  const record = readServiceRecord(paths);
  if (record) {
    const service = serviceFor(paths);
    await service.uninstall();
    rmSync(paths.service);
    console.log(`Removed ${service.title}.`);
    adoptEnvironment(record);
  }
  if (existsSync(paths.journal)) {
    const { journal } = openBooks(paths);
    cancelEverything(journal, "The machine was unpaired.");
    await requireJobsStopped(paths, journal, "The machine is still paired");
    distrustAllPasskeys(journal);
  }

  const untold = identity.revoked
    ? undefined
    : await callBrain(addressesOf(identity), identity, linkService.unpair, {}).then(() => undefined, messageOf);
  rmSync(paths.identity);
  console.log(`Unpaired "${identity.name}": its jobs are stopped and its key is erased.`);
  if (untold)
    console.log(`The brain wasn't told, so run \`farhand machine revoke ${identity.name}\` there.\n${untold}`);
  console.log(
    `The policy, audit log and secrets are kept. To erase them, \`farhand-daemon secret remove\` each secret, then delete ${paths.folder} and ${paths.policy}.`,
  );
}
