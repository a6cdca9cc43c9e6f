/** How this copy of `farhand-daemon` is installed: as a single executable, by the brain's install line, or by npm. */
import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** Two folders up, both in the source and in the build. The single executable unpacks the same layout. */
export const PACKAGE_ROOT = resolve(fileURLToPath(new URL("../..", import.meta.url)));

/** Whether an executable or the install line has put the package in the daemon's folder. It then has no package.json. */
export const isUnpacked = () => !existsSync(join(PACKAGE_ROOT, "package.json"));

/** The launcher script, whose path stays the same across upgrades. Undefined unless this copy came from the brain. */
export function ownLauncher(): string | undefined {
  const isFromBrain = isUnpacked() && basename(dirname(PACKAGE_ROOT)) === "releases";
  return isFromBrain ? resolve(PACKAGE_ROOT, "../../farhand-daemon.cjs") : undefined;
}

export const isSingleExecutable = () => isUnpacked() && !ownLauncher();

/** The path of one of the daemon's bundles, for `process.execPath` to run. The single executable can run them too. */
export const bundlePath = (name: string) => join(PACKAGE_ROOT, "dist", "daemon", `${name}.js`);

/** What a service must run, by paths that don't depend on PATH. */
export function ownProgram(): string[] {
  if (isSingleExecutable()) return [process.execPath];
  // Homebrew deletes a version's folder at the next upgrade, and keeps this link to the current one.
  const node = process.execPath.replace(/\/Cellar\/(node[^/]*)\/[^/]+\//, "/opt/$1/");
  return [existsSync(node) ? node : process.execPath, ownLauncher() ?? bundlePath("farhand-daemon")];
}
