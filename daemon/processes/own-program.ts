/** How this copy of `farhand-daemon` is installed: as a single executable, or as a package that Node runs. */
import { existsSync, readdirSync, rmSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { StatePaths } from "../jobs/state-folder.ts";

/** Two folders up from here, in the source and in the build. An executable unpacks a folder of the same shape. */
export const PACKAGE_ROOT = resolve(fileURLToPath(new URL("../..", import.meta.url)));

/** Whether the package is an executable's, which has no manifest. */
export const isSingleExecutable = () => !existsSync(join(PACKAGE_ROOT, "package.json"));

/** One of the daemon's bundles, for `process.execPath` to run. An executable does that as Node would. */
export const bundlePath = (name: string) => join(PACKAGE_ROOT, "dist", "daemon", `${name}.js`);

/** What a service must run, by paths that don't depend on PATH. */
export function ownProgram(): string[] {
  if (isSingleExecutable()) return [process.execPath];
  // Homebrew deletes a version's folder at the next upgrade, and keeps this link to the current one.
  const node = process.execPath.replace(/\/Cellar\/(node[^/]*)\/[^/]+\//, "/opt/$1/");
  return [existsSync(node) ? node : process.execPath, bundlePath("farhand-daemon")];
}

/** Removes what other executables have unpacked, unless an earlier keeper may still be running from it. */
export function removeOtherRuntimes(paths: StatePaths): void {
  if (!isSingleExecutable() || readdirSync(paths.keepers).some((name) => name.endsWith(".lock"))) return;
  const others = readdirSync(dirname(PACKAGE_ROOT)).filter((name) => name !== basename(PACKAGE_ROOT));
  for (const name of others.filter((name) => !name.endsWith(".tmp"))) {
    try {
      rmSync(join(dirname(PACKAGE_ROOT), name), { recursive: true });
    } catch {
      // Windows keeps a file that is in use, and a later start tries again.
    }
  }
}
