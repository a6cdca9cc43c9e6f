// Bundles the dashboard. Its code and styles get a hash in their names, so that browsers can keep them for ever.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";
import { xtermStyles } from "./xterm-styles.js";

/** Returns the source files that went into the bundle. */
export async function buildWeb(outdir) {
  const { metafile } = await build({
    entryPoints: ["brain/web/main.tsx", "brain/web/styles/styles.css", "brain/web/icon.svg"],
    ...{ outdir, entryNames: "[name]-[hash]", loader: { ".svg": "copy" }, metafile: true, plugins: [xtermStyles] },
    ...{ bundle: true, splitting: true, minify: true, format: "esm", target: "es2022" },
  });
  // An installed app keeps the addresses of its service worker, manifest and icons, so those names never change.
  await build({ entryPoints: ["brain/web/worker/service-worker.ts"], outdir, bundle: true, minify: true });
  cpSync("brain/web/install", outdir, { recursive: true });
  const names = Object.keys(metafile.outputs).map((path) => basename(path));
  const hashed = (plain) => names.find((name) => name.replace(/-\w+(?=\.)/, "") === plain) ?? plain;
  const page = readFileSync("brain/web/index.html", "utf8").replace(/(?<=\/assets\/)[\w.-]+/g, hashed);
  writeFileSync(`${outdir}/index.html`, page);
  return Object.keys(metafile.inputs);
}
