// Runs every static check. It continues after a failure, so that one run shows everything that is wrong.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { PYTHON_VIEWS, pythonViews } from "./api-types.js";
import { ensurePythonTools, PYTHON_TOOLS } from "./python-tools.js";

const GENERATED = "common/gen";
const RELEASED = "tests/released";

const CHECKS = {
  "style and lint": () => run("biome", "check", "--error-on-warnings"),
  types: () => run("tsc"),
  "the dashboard's types": () => run("tsc", "--project", "brain/web"),
  "the service worker's types": () => run("tsc", "--project", "brain/web/worker"),
  "import rules": () => run("depcruise", "brain", "clients", "common", "daemon"),
  "unused code": () => run("knip"),
  "bundled libraries": needsNoPackages,
  protocol: () => run("buf", "lint"),
  "the protocol against released ones": () =>
    readdirSync(RELEASED)
      .filter((name) => /^\d/.test(name))
      .every((version) => run("buf", "breaking", "--against", join(RELEASED, version, "protocol.binpb"))),
  "generated code": generatedCodeIsCurrent,
  "the Python client's generated types": pythonViewsAreCurrent,
  "the Python client's style and lint": () => python("ruff", "check") && python("ruff", "format", "--check"),
  "the Python client's types": () => python("mypy"),
};

function run(program, ...args) {
  const { status, error } = spawnSync(program, args, { stdio: "inherit", shell: process.platform === "win32" });
  if (error) console.error(`Can't run ${program}: ${error.message}\nRun this as \`npm run check\`.`);
  return status === 0;
}

function python(...args) {
  const caches = { RUFF_NO_CACHE: "true", MYPY_CACHE_DIR: join(PYTHON_TOOLS, ".mypy-cache") };
  const options = { cwd: "clients/python", env: { ...process.env, ...caches, PYTHONPATH: PYTHON_TOOLS } };
  return ensurePythonTools() && spawnSync("python3", ["-m", ...args], { ...options, stdio: "inherit" }).status === 0;
}

async function pythonViewsAreCurrent() {
  if (readFileSync(PYTHON_VIEWS, "utf8") === (await pythonViews())) return true;
  console.error(`${PYTHON_VIEWS} doesn't match common/api/.\nRun \`npm run generate\`.`);
  return false;
}

function needsNoPackages() {
  const names = Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies ?? {});
  if (names.length === 0) return true;
  console.error(`Move ${names.join(", ")} to devDependencies in package.json.`);
  console.error("The build bundles every library, and a global install from a git URL can't have dependencies.");
  return false;
}

function generatedCodeIsCurrent() {
  const scratch = mkdtempSync(join(tmpdir(), "farhand-generated-"));
  try {
    if (!run("buf", "generate", "--output", scratch)) return false;
    if (isDeepStrictEqual(contents(GENERATED), contents(join(scratch, GENERATED)))) return true;
    console.error(`${GENERATED} doesn't match proto/.\nRun \`npm run generate\`.`);
    return false;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function contents(folder) {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return new Map(files.map((file) => [relative(folder, file), readFileSync(file, "utf8")]));
}

const failed = [];
for (const [name, passes] of Object.entries(CHECKS)) {
  console.log(`Checking ${name}...`);
  if (!(await passes())) failed.push(name);
}
console.log(failed.length > 0 ? `Failed: ${failed.join(", ")}.` : "All checks passed.");
process.exitCode = failed.length > 0 ? 1 : 0;
