// npm runs this after `npm ci`, before it packs or links, and when it installs from a git URL.
import { fileURLToPath } from "node:url";
import { ensureBuild } from "./fresh-build.js";

// For a global install from git, it builds in a clone that it links over the very folder that it is filling.
if (process.env.npm_config_global === "true" && process.env._PACOTE_NO_PREPARE_) {
  console.error("npm can't install a package that needs building globally from a git URL.");
  console.error('Pack it first: npm install --global "./$(npm pack --silent git+URL)"');
  process.exit(1);
}
// A needless build would pull the files from under a running brain or daemon.
ensureBuild(fileURLToPath(new URL("..", import.meta.url)));
