// A bundle holds copies of libraries, whose licences must travel with it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** `inputs` are the bundled files, as esbuild names them. */
export function writeLicenses(inputs, outdir) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)(\.|-|$)/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), "utf8"))].join(
      "\n\n",
    );
  });
  writeFileSync(join(outdir, "LICENSES.txt"), notices.join(`\n\n${"-".repeat(80)}\n\n`));
}
