// Native addons can't be bundled. The build copies them into dist/node_modules for every platform, so that a brain can
// serve its daemon to a machine with a different platform.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { IN_THIS_FOLDER } from "./npm-packages.js";

/** What the bundles load from disk. `build/Release` is there only if npm had to compile for this system. */
const PARTS = {
  "@photostructure/sqlite": ["dist/index.cjs", "dist/index.mjs", "prebuilds", "build/Release"],
  "node-gyp-build": ["index.js", "node-gyp-build.js"],
  "node-pty": ["lib", "prebuilds", "build/Release"],
  "@napi-rs/keyring": ["index.js"],
};
export const ADDONS = Object.keys(PARTS);

const UNNEEDED = /\.(map|pdb|md|test\.js)$|^(obj|obj\.target|\.deps)$/;
/** Matches the keyring packages of those platforms for which the other addons are prebuilt. */
const KEYRING = /^node_modules\/(@napi-rs\/keyring-(?:darwin|linux|win32)-(?:x64|arm64).*)$/;
const KEYRING_CACHE = "node_modules/.cache/keyrings";

export function copyAddons(outdir) {
  rmSync(outdir, { recursive: true, force: true });
  const copy = (from, to) => cpSync(from, join(outdir, to), { recursive: true, filter: isNeeded });
  for (const [name, parts] of Object.entries(PARTS)) {
    for (const part of ["package.json", "LICENSE", ...parts]) {
      if (existsSync(join("node_modules", name, part))) copy(join("node_modules", name, part), join(name, part));
    }
  }
  for (const scope of [
    "node_modules/@napi-rs",
    ...(fetchKeyrings() ? [`${KEYRING_CACHE}/node_modules/@napi-rs`] : []),
  ]) {
    for (const name of readdirSync(scope).filter((name) => name.startsWith("keyring-"))) {
      copy(join(scope, name), join("@napi-rs", name));
    }
  }
}

const isNeeded = (path) => !UNNEEDED.test(basename(path));

/**
 * The keychain addon has one package per platform, and npm installs only the current platform's. This installs them all
 * in a separate folder, once, checked against the lockfile. Returns whether they are installed.
 */
function fetchKeyrings() {
  const locked = Object.entries(JSON.parse(readFileSync("package-lock.json", "utf8")).packages).flatMap(
    ([path, { version, integrity }]) => (KEYRING.test(path) ? [[path, { version, integrity }]] : []),
  );
  const dependencies = Object.fromEntries(locked.map(([path, { version }]) => [KEYRING.exec(path)[1], version]));
  const lock = JSON.stringify({
    lockfileVersion: 3,
    packages: { "": { dependencies }, ...Object.fromEntries(locked) },
  });
  const done = join(KEYRING_CACHE, "installed.json");
  if (existsSync(done) && readFileSync(done, "utf8") === lock) return true;

  rmSync(KEYRING_CACHE, { recursive: true, force: true });
  mkdirSync(KEYRING_CACHE, { recursive: true });
  writeFileSync(join(KEYRING_CACHE, "package.json"), JSON.stringify({ dependencies }));
  writeFileSync(join(KEYRING_CACHE, "package-lock.json"), lock);
  // Without --force, npm refuses a package that is for another system.
  const flags = "--force --ignore-scripts --prefer-offline --fetch-retries=0 --no-audit --no-fund --loglevel=error";
  const { status } = spawnSync(`npm ci ${flags} ${IN_THIS_FOLDER.join(" ")}`, {
    cwd: KEYRING_CACHE,
    stdio: ["ignore", "ignore", 2],
    shell: true,
  });
  if (status === 0) writeFileSync(done, lock);
  else {
    console.error("Warning: npm can't fetch the keychain addons of other systems.");
    console.error("A daemon that this build serves to one of those has only the file store. Build again to retry.");
  }
  return status === 0;
}
