import { existsSync, readdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { tryLock } from "../../common/lock.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { realPath } from "../policy/real-path.ts";
import { isUnpacked, PACKAGE_ROOT } from "../processes/own-program.ts";
import { removeSync } from "../processes/remove.ts";
import { launcherRuns } from "./launcher.ts";

/** Removes the other unpacked releases, unless an earlier keeper may still be running from one. */
export function removeOldReleases(paths: StatePaths): void {
  const folder = dirname(PACKAGE_ROOT);
  if (!isUnpacked() || realPath(dirname(folder)) !== realPath(paths.folder)) return;
  if (readdirSync(paths.keepers).some((name) => name.endsWith(".lock"))) return;
  const isInUse = (name: string) =>
    name === basename(PACKAGE_ROOT) || name.endsWith(".tmp") || launcherRuns(paths, name);
  for (const name of readdirSync(folder).filter((name) => !isInUse(name))) {
    try {
      // Rename first, so that a half-removed folder isn't mistaken for a release.
      const aside = join(folder, name.replace(/(\.old)?$/, ".old"));
      renameSync(join(folder, name), aside);
      removeSync(aside, { recursive: true });
    } catch {
      // Windows can't remove a file that is in use. A later start tries again.
    }
  }
}

/** Whether an upgrade is running. It needs the old release until the new one has linked. */
export function isUpgrading(paths: StatePaths): boolean {
  if (!existsSync(paths.upgradeLock)) return false;
  const lock = tryLock(paths.upgradeLock);
  if (lock.held) lock.release();
  return !lock.held;
}
