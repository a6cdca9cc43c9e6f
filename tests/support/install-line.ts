import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** The room that a folder takes on the disk. */
export const mebibytesIn = (folder) =>
  Number.parseInt(execFileSync("du", ["-sk", folder], { encoding: "utf8" }), 10) / 1024;

/** A copy of the built package for a brain to run from, whose daemon a test can change. */
export function copyPackage(root) {
  for (const part of ["dist", "sandbox-profiles", "package.json", "LICENSE"]) {
    cpSync(join(CHECKOUT, part), join(root, part), { recursive: true });
  }
  return { farhand: join(root, "dist/brain/farhand.js") };
}

/** Makes that copy serve another release: the built daemon, with `change` applied to each of its bundles. */
export function serveRelease(root, release, change) {
  const manifest = JSON.parse(readFileSync(join(CHECKOUT, "dist/installer/manifest.json"), "utf8"));
  for (const file of manifest.files.filter(({ path }) => /^dist\/daemon\/.*\.js$/.test(path))) {
    const built = readFileSync(join(CHECKOUT, file.path), "utf8");
    const renamed = built.replaceAll(
      `name:"farhand",version:"${manifest.release}"`,
      `name:"farhand",version:"${release}"`,
    );
    const content = Buffer.from(change?.(file.path, renamed) ?? renamed);
    writeFileSync(join(root, file.path), content);
    Object.assign(file, { size: content.length, sha256: createHash("sha256").update(content).digest("hex") });
  }
  writeFileSync(join(root, "dist/installer/manifest.json"), JSON.stringify({ ...manifest, release }));
}
