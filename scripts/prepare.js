// npm runs this after `npm ci`, before it packs or links, and twice when it installs from a git URL.
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ensureBuild } from "./fresh-build.js";
import { ensureNpmPackages } from "./npm-packages.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const { npm_config_global, npm_config_location, npm_config_global_prefix, _PACOTE_NO_PREPARE_ } = process.env;

// For a git URL, npm runs `npm install` in a temporary clone, and then packs the clone. With --global, that inner command
// is global too: it installs nothing in the clone, and links the clone over the folder that npm is about to fill.
if (basename(root).startsWith("git-clone") && (npm_config_global === "true" || npm_config_location === "global")) {
  if (_PACOTE_NO_PREPARE_) ensureNpmPackages(root);
  else replaceLinkWithFolder();
}
// Build only if needed, because a build replaces files that a running brain or daemon uses.
ensureBuild(root);

/** This works only because the package has no dependencies. npm would be unpacking them there at the same time. */
function replaceLinkWithFolder() {
  const target = join(npm_config_global_prefix, process.platform === "win32" ? "" : "lib", "node_modules", "farhand");
  if (!lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (realpathSync(target) !== realpathSync(root)) return;
  unlinkSync(target);
  mkdirSync(target);
}
