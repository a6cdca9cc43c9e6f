// The tests use uv, which Debian doesn't have. Its makers publish it on PyPI.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const VERSION = "0.14.0";
const FOLDER = fileURLToPath(new URL(`../node_modules/.cache/uv-${VERSION}`, import.meta.url));

export const UV = join(FOLDER, "bin", "uv");

/** Installs uv in this checkout only. A failure is only reported, because few tests need uv. */
export function ensureUv() {
  if (process.platform !== "linux" || existsSync(UV)) return;
  console.error("Installing uv...");
  const args = ["install", "--quiet", "--upgrade", "--only-binary=:all:", "--target", FOLDER, `uv==${VERSION}`];
  const { status } = spawnSync("pip3", args, { stdio: ["ignore", 2, 2] });
  if (status !== 0) console.error("Going on without uv, which pip3 couldn't install.");
}
