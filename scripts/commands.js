// What each npm command installs first, and what it then runs.
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { ensureBuild } from "./fresh-build.js";
import { ensureNpmPackages } from "./npm-packages.js";
import { ensureSystemPackages } from "./system-packages.js";
import { ensureUv } from "./uv.js";

const root = fileURLToPath(new URL("..", import.meta.url));

const TO_RUN = ["git", "bubblewrap", "socat"];
const TO_TEST = [
  ...TO_RUN,
  "git-lfs",
  "git-crypt",
  "postgres",
  "pgbouncer",
  "curl",
  "python3",
  "pip",
  "go",
  "cargo",
  "java",
  "maven",
  "gradle",
  "tmux",
  "gnome-keyring",
  "dbus",
  "systemd",
  "nginx",
  "tinyproxy",
  "dovecot",
  "sshd",
  "chromium",
];

const COMMANDS = {
  // npm changes to the package's folder, but paths in the arguments are relative to where the user ran npm.
  start: { parts: TO_RUN, build: true, run: ["dist/brain/farhand.js", "up"], folder: process.env.INIT_CWD },
  test: { parts: TO_TEST, uv: true, build: true, run: ["node_modules/vitest/vitest.mjs", "run"] },
  demo: { parts: TO_RUN, build: true, run: ["node_modules/tsx/dist/cli.mjs", "scripts/demo.ts"] },
  bench: {
    parts: [...TO_RUN, "curl", "sshd", "postgres", "chromium"],
    build: true,
    run: ["node_modules/tsx/dist/cli.mjs", "tests/bench/main.ts"],
  },
  chaos: {
    parts: [...TO_RUN, "curl", "postgres"],
    build: true,
    run: ["node_modules/tsx/dist/cli.mjs", "tests/chaos/main.ts"],
  },
  eval: { parts: TO_RUN, build: true, run: ["node_modules/tsx/dist/cli.mjs", "tests/eval/main.ts"] },
  package: { parts: [], build: true, run: ["scripts/package.js"], folder: process.env.INIT_CWD },
  check: { parts: ["python3", "pip"], build: false, run: ["scripts/check.js"] },
};

export async function launch(name, args) {
  const { parts, uv, build, run, folder } = COMMANDS[name];
  try {
    await ensureSystemPackages(parts);
    ensureNpmPackages(root);
    if (uv) ensureUv();
    if (build) ensureBuild(root);
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }

  // Run the program in this process, which has itself replaced npm's shell with `exec`. The program then gets every
  // signal directly and is never orphaned. Ctrl-C reaches it twice: from the terminal, and forwarded by npm.
  const program = join(root, run[0]);
  process.chdir(folder ?? root);
  process.argv = [process.execPath, program, ...run.slice(1), ...args];
  await import(pathToFileURL(program).href);
}
