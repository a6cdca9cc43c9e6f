// Bundles both commands into dist/, which then needs no other package. Name one ("brain" or "daemon") to build it alone.
// The client library is built with the brain.
import { rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { ADDONS, copyAddons } from "./addons.js";
import { buildClient } from "./build-client.js";
import { buildWeb } from "./build-web.js";
import { buildDaemonPackage } from "./daemon-package.js";
import { writeLicenses } from "./licenses.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/** CommonJS bundles can't be split, so the modules that the daemon imports on demand are built as separate entries. */
const separateBundles = {
  name: "separate-bundles",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/(commands|run-alone|tunnel)\.ts$/ }, ({ path, importer }) =>
      /(cli.main|link.dial)\.ts$/.test(importer) ? { path: path.replace(/ts$/, "js"), external: true } : undefined,
    ),
};

/** esbuild gives `import("a-commonjs-package")` only a default export. This restores the named ones that Node would give. */
const namedExports = {
  name: "named-exports",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(@|[\w-]+(\/|$))/ }, ({ path, kind, importer }) =>
      kind === "dynamic-import" && !importer.includes("node_modules") ? { path, namespace: "named" } : undefined,
    );
    onLoad({ filter: /./, namespace: "named" }, async ({ path }) => {
      const names = Object.keys(await import(path)).filter((name) => /^[\w$]+$/.test(name));
      return { contents: `export { ${names} } from ${JSON.stringify(path)};`, resolveDir: "." };
    });
  },
};

/** Optional dependencies of ws, pg and DBOS, which all work without them. */
const OPTIONAL = [
  ...["bufferutil", "utf-8-validate", "pg-native", "winston", "winston-transport"],
  ...["core", "resources", "context-*", "exporter-*", "sdk-*"].map((name) => `@opentelemetry/${name}`),
];
const external = [...ADDONS, ...OPTIONAL];

const programs = {
  // A library that only some features need lands in a chunk of its own, which loads when it is first used.
  brain: {
    entryPoints: {
      farhand: "brain/cli/main.ts",
      "markdown-thread": "brain/calls/web/markdown-thread.ts",
      "program-thread": "brain/calls/programs/sandbox/thread.ts",
    },
    format: "esm",
    splitting: true,
    plugins: [namedExports],
    define: { __dirname: "import.meta.dirname" },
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
      "orphan-check": "daemon/sandbox/orphan-check.ts",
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
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__moduleUrl" },
    banner: { js: '"use strict";const __moduleUrl=require("node:url").pathToFileURL(__filename).href;' },
  },
};

copyAddons("dist/node_modules");
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(programs)) {
  const outdir = `dist/${name}`;
  rmSync(outdir, { recursive: true, force: true });
  const options = { outdir, external, bundle: true, platform: "node", target: "node20", metafile: true };
  const { metafile } = await build({ ...programs[name], ...options });
  const webInputs = name === "brain" ? await buildWeb(`${outdir}/web`) : [];
  writeLicenses([...Object.keys(metafile.inputs), ...webInputs], outdir);
  if (name === "brain") await buildClient("dist/client", { external, banner: programs.brain.banner });
  if (name === "daemon") {
    writeFileSync(`${outdir}/package.json`, '{ "type": "commonjs" }\n');
    await buildDaemonPackage();
  }
}
