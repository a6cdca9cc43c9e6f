import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** These flags override the settings that a parent npm process passes down to this script. */
export const IN_THIS_FOLDER = ["--prefix=.", "--no-global", "--location=project", "--no-dry-run"];

/** Installs what the lockfile lists, unless it is all there already. */
export function ensureNpmPackages(root) {
  if (isInstalled(root)) return;
  console.error("Installing npm packages...");
  // `npm ci` empties node_modules first, which would break a running brain or daemon.
  const verb = existsSync(join(root, "node_modules")) ? ["install", "--no-save"] : ["ci"];
  // The build needs the development packages, even where NODE_ENV is "production".
  const args = [...verb, "--include=dev", "--no-audit", "--no-fund", ...IN_THIS_FOLDER];
  const { status } = spawnSync("npm", args, {
    cwd: root,
    stdio: ["ignore", 2, 2],
    shell: process.platform === "win32",
  });
  if (status !== 0) throw new Error(`\`npm ${verb[0]}\` failed in ${root}.\nMend what it reports above and try again.`);
}

function isInstalled(root) {
  // npm writes this file last, so an interrupted install lacks it.
  if (!existsSync(join(root, "node_modules/.package-lock.json"))) return false;
  const read = (file) => JSON.parse(readFileSync(file, "utf8"));
  return Object.entries(read(join(root, "package-lock.json")).packages).every(([folder, locked]) => {
    if (folder === "") return true;
    const manifest = join(root, folder, "package.json");
    return existsSync(manifest) ? read(manifest).version === locked.version : locked.optional || locked.devOptional;
  });
}
