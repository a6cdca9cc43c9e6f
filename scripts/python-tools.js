// Installs the Python client's linter, type checker and only dependency, in this checkout only.
import { spawnSync } from "node:child_process";
import { existsSync, renameSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

const PACKAGES = ["ruff==0.17.8", "mypy==2.5.0", "websockets==17.4"];
const NAME = PACKAGES.join("-").replaceAll("==", "-");

/** For PYTHONPATH. */
export const PYTHON_TOOLS = fileURLToPath(new URL(`../node_modules/.cache/${NAME}`, import.meta.url));

/** Installs the tools if they are missing. Returns whether they are installed. */
export function ensurePythonTools() {
  if (existsSync(PYTHON_TOOLS)) return true;
  console.error("Installing ruff and mypy...");
  // Install in a temporary folder, so that an interrupted install isn't mistaken for a complete one.
  const partial = `${PYTHON_TOOLS}.partial`;
  rmSync(partial, { recursive: true, force: true });
  const args = ["install", "--quiet", "--no-compile", "--only-binary=:all:", "--target", partial, ...PACKAGES];
  if (spawnSync("pip3", args, { stdio: ["ignore", 2, 2] }).status === 0) renameSync(partial, PYTHON_TOOLS);
  else console.error("pip3 couldn't install them. They need Python 3.11 or later.");
  return existsSync(PYTHON_TOOLS);
}
