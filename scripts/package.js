// Makes the built daemon into one executable for this system and processor: a copy of this Node, with the package inside.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const system = `${process.platform}-${process.arch}`;
const isMac = process.platform === "darwin";
const FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";

if (process.config.variables.node_shared) {
  console.error(
    "This Node keeps itself in a library, so a copy of it can't stand alone.\nUse a build from nodejs.org.",
  );
  process.exit(1);
}

const { files } = JSON.parse(readFileSync(join(root, "dist/installer/manifest.json"), "utf8"));
const needed = files.filter((file) => !file.system || file.system === system);
const assets = Object.fromEntries(needed.map(({ path }) => [path, join(root, path)]));
const hash = createHash("sha256");
for (const [name, file] of Object.entries(assets)) hash.update(name).update(readFileSync(file));

const ending = process.platform === "win32" ? ".exe" : "";
const output = resolve(process.argv[2] ?? join(root, "release", `farhand-daemon${ending}`));
const draft = `${output}.draft`;
const scratch = mkdtempSync(join(tmpdir(), "farhand-package-"));
try {
  const [main, blob, config] = ["main.js", "blob", "config.json"].map((name) => join(scratch, name));
  await build({
    entryPoints: [join(root, "daemon/cli/executable.ts")],
    outfile: main,
    bundle: true,
    platform: "node",
    define: { CONTENTS: JSON.stringify({ id: hash.digest("hex").slice(0, 16), files: Object.keys(assets) }) },
  });
  writeFileSync(config, JSON.stringify({ main: "main.js", output: blob, assets, disableExperimentalSEAWarning: true }));
  execFileSync(process.execPath, ["--experimental-sea-config", config], { cwd: scratch, stdio: "pipe" });

  mkdirSync(dirname(output), { recursive: true });
  copyFileSync(process.execPath, draft);
  chmodSync(draft, 0o755);
  if (!readFileSync(draft).includes(FUSE)) {
    throw new Error(`${process.execPath} can't become a single executable.\nUse a Node from https://nodejs.org.`);
  }
  if (isMac) execFileSync("codesign", ["--remove-signature", draft]);
  // Run postject as a child process, to hide its many harmless warnings about Node's sections.
  const injecting = [draft, "NODE_SEA_BLOB", blob, "--sentinel-fuse", FUSE, "--macho-segment-name", "NODE_SEA"];
  execFileSync(process.execPath, [join(root, "node_modules/postject/dist/cli.js"), ...injecting], { stdio: "pipe" });
  if (isMac) execFileSync("codesign", ["--sign", "-", draft]);
  renameSync(draft, output);
  console.log(`Made ${output} for ${system}: ${Math.round(statSync(output).size / 1e6)} MB.`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  for (const path of [scratch, draft]) rmSync(path, { recursive: true, force: true });
}
