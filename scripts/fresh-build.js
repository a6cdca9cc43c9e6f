import { spawnSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const SOURCES = [
  "brain",
  "clients",
  "common",
  "daemon",
  "sandbox-profiles",
  "scripts",
  "package.json",
  "package-lock.json",
];

/** Builds, unless both commands are newer than everything they are made from. */
export function ensureBuild(root) {
  const { bin } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const built = Math.min(...Object.values(bin).map((file) => lastChange(join(root, file))));
  if (SOURCES.every((source) => lastChange(join(root, source)) < built)) return;
  console.error("Building...");
  const { status } = spawnSync(process.execPath, [join(root, "scripts/build.js")], { stdio: ["ignore", 2, 2] });
  if (status !== 0) throw new Error("The build failed.\nMend what it reports above and try again.");
}

/**
 * The latest modification time under `path`. Folders count too, since their time is the only trace of a deleted file.
 */
function lastChange(path) {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  return Math.max(stats.mtimeMs, ...readdirSync(path).map((name) => lastChange(join(path, name))));
}
