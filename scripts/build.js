// Bundles both commands into dist/. Name one ("brain" or "daemon") to build it alone.
import { rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { buildWeb } from "./build-web.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/** CommonJS can't be split, so what the daemon imports on demand is built as entries of its own. */
const separateBundles = {
  name: "separate-bundles",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/(commands|run-alone|tunnel)\.ts$/ }, ({ path, importer }) =>
      /(cli.main|link.dial)\.ts$/.test(importer) ? { path: path.replace(/ts$/, "js"), external: true } : undefined,
    ),
};

const programs = {
  // The libraries that every start loads are bundled, which spares Node a thousand files.
  brain: {
    entryPoints: { farhand: "brain/cli/main.ts" },
    format: "esm",
    splitting: true,
    external: [
      ...[
        "@photostructure/sqlite",
        "pg",
        "@dbos-inc/dbos-sdk",
        "bufferutil",
        "utf-8-validate",
        "html-to-text",
        "undici",
        "@pydantic/genai-prices",
      ],
      ...["@octokit/*", "@slack/*", "@larksuiteoapi/*", "imapflow", "nodemailer", "postal-mime"],
    ],
    banner: { js: 'import{createRequire as __requireAt}from"node:module";const require=__requireAt(import.meta.url);' },
  },
  // An idle daemon is kept small by bundling its libraries, and by sparing it Node's ES module loader.
  daemon: {
    entryPoints: {
      "farhand-daemon": "daemon/cli/main.ts",
      commands: "daemon/cli/commands.ts",
      "run-alone": "daemon/cli/run-alone.ts",
      tunnel: "daemon/link/tunnel.ts",
      keeper: "daemon/keeper/main.ts",
      "thorough-checks": "daemon/cli/thorough/main.ts",
      "sandbox-trial": "daemon/sandbox/trial.ts",
      "folder-program": "daemon/folders/main.ts",
      "project-search": "daemon/projects/main.ts",
      "survey-thread": "daemon/sandbox/view/survey-thread.ts",
      "listen-in-scope": "daemon/sandbox/linux/listen-in-scope.ts",
      "fetch-agent": "daemon/egress/fetch-agent.ts",
      keychain: "daemon/secrets/keychain-process.ts",
    },
    format: "cjs",
    minify: true,
    plugins: [separateBundles],
    // Native addons can't be bundled, and ws does without the last two.
    external: ["@napi-rs/keyring", "@photostructure/sqlite", "node-pty", "bufferutil", "utf-8-validate"],
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__moduleUrl" },
    banner: { js: '"use strict";const __moduleUrl=require("node:url").pathToFileURL(__filename).href;' },
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(programs)) {
  const outdir = `dist/${name}`;
  rmSync(outdir, { recursive: true, force: true });
  await build({ ...programs[name], outdir, bundle: true, platform: "node", target: "node20" });
  if (name === "brain") await buildWeb(`${outdir}/web`);
  if (programs[name].format === "cjs") writeFileSync(`${outdir}/package.json`, '{ "type": "commonjs" }\n');
}
