// Bundles both commands into dist/. Name one ("brain" or "daemon") to build it alone.
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const programs = {
  brain: { entryPoints: { farhand: "brain/cli/main.ts" }, packages: "external" },
  // Bundling its libraries is what keeps an idle daemon small. Native addons can't be bundled.
  daemon: {
    entryPoints: {
      "farhand-daemon": "daemon/cli/main.ts",
      keeper: "daemon/keeper/main.ts",
      keychain: "daemon/secrets/keychain-process.ts",
    },
    external: ["@napi-rs/keyring", "@photostructure/sqlite", "node-pty"],
    minify: true,
    banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(programs)) {
  const outdir = `dist/${name}`;
  rmSync(outdir, { recursive: true, force: true });
  await build({
    ...programs[name],
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
  });
}
