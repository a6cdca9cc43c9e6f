import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { farhandHome } from "../../common/home.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { sharedFolder } from "./work-folders.ts";

export type StatePaths = ReturnType<typeof statePaths>;

/** The paths of the daemon's and its keepers' state. Only the policy is meant for the owner to edit. */
export function statePaths(home = farhandHome()) {
  const folder = join(home, "daemon");
  return {
    home,
    folder,
    policy: join(home, "policy.toml"),
    lastGoodPolicy: join(folder, "last-good-policy.json"),
    sandboxTest: join(folder, "sandbox-test.json"),
    audit: join(folder, "audit"),
    identity: join(folder, "identity.json"),
    journal: join(folder, "journal.db"),
    lock: join(folder, "daemon.lock"),
    linkNote: join(folder, "link.json"),
    service: join(folder, "service.json"),
    log: join(folder, "daemon.log"),
    upgradeLock: join(folder, "upgrade.lock"),
    spool: join(folder, "spool"),
    scopes: sharedFolder(home, "scopes"),
    caches: sharedFolder(home, "caches"),
    keepers: join(folder, "keepers"),
    keeperLog: join(folder, "keeper.log"),
  };
}

export function makeStateFolder(paths: StatePaths): void {
  try {
    for (const folder of [paths.spool, paths.keepers]) mkdirSync(folder, { recursive: true, mode: 0o700 });
    chmodSync(paths.folder, 0o700);
  } catch (error) {
    throw new Problem(
      `Can't keep the daemon's state in ${paths.folder}: ${messageOf(error)}.`,
      "Set FARHAND_HOME to a folder that you can write to.",
    );
  }
}
