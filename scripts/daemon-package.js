// Lists the built daemon's files with their checksums, and bundles the installer that holds that list.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const PARTS = ["dist/daemon", "dist/node_modules", "sandbox-profiles", "LICENSE"];
const OUTDIR = "dist/installer";

function filesIn(path) {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => /^[\w@][\w@+.-]*$/.test(name));
  return names.sort().flatMap((name) => filesIn(`${path}/${name}`));
}

function systemOf(path) {
  if (path.includes("/build/Release/")) return `${process.platform}-${process.arch}`;
  return /\/(?:prebuilds\/|keyring-)([a-z\d]+-[a-z\d]+)/.exec(path)?.[1];
}

export async function buildDaemonPackage() {
  const { version, engines } = JSON.parse(readFileSync("package.json", "utf8"));
  const files = PARTS.flatMap(filesIn).map((path) => {
    const content = readFileSync(path);
    const sha256 = createHash("sha256").update(content).digest("hex");
    return { path, size: content.length, sha256, system: systemOf(path) };
  });
  const manifest = JSON.stringify({ release: version, oldestNode: engines.node.replace(">=", ""), files });
  mkdirSync(OUTDIR, { recursive: true });
  writeFileSync(`${OUTDIR}/manifest.json`, manifest);
  await build({
    entryPoints: { install: "daemon/cli/installer.ts" },
    // Target an old Node, so that the installer can at least report that Node is too old.
    ...{ outdir: OUTDIR, bundle: true, minify: true, platform: "node", target: "node16" },
    supported: { "dynamic-import": false },
    // The installer may run in any folder, so ws must not look there for its optional addons.
    define: { MANIFEST: manifest, "process.env.WS_NO_BUFFER_UTIL": "true", "process.env.WS_NO_UTF_8_VALIDATE": "true" },
  });
}
