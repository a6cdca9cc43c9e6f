// Builds `farhand/client`: one module, and declarations that need no other package.
import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { typeScriptViews } from "./api-types.js";
import { writeLicenses } from "./licenses.js";

/** The files whose types a user of the library sees. */
const DECLARED = [
  ...["farhand", "client", "errors", "resources", "types"].map((name) => `clients/typescript/${name}`),
  ...["common/problem", "common/api/field-faults"],
];

export async function buildClient(outdir, { external, banner }) {
  rmSync(outdir, { recursive: true, force: true });
  const { metafile } = await build({
    entryPoints: ["clients/typescript/farhand.ts"],
    ...{ outdir, external, banner, bundle: true, format: "esm", platform: "node", target: "node20", metafile: true },
  });
  writeLicenses(Object.keys(metafile.inputs), outdir);

  const types = `${outdir}/types`;
  const flags = "--ignoreConfig --declaration --emitDeclarationOnly --isolatedDeclarations --noCheck --noResolve";
  const args = [...flags.split(" "), "--target", "es2023", "--rootDir", ".", "--outDir", types];
  const sources = DECLARED.map((name) => `${name}.ts`);
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...args, ...sources], { stdio: "inherit" });
  for (const file of DECLARED.map((name) => `${types}/${name}.d.ts`))
    writeFileSync(file, readFileSync(file, "utf8").replace(/\.ts";$/gm, '.js";'));
  writeFileSync(`${types}/clients/typescript/views.d.ts`, await typeScriptViews());
  // AbortSignal isn't declared in a project that has neither Node's types nor the DOM's.
  appendFileSync(`${types}/clients/typescript/farhand.d.ts`, "declare global {\n  interface AbortSignal {}\n}\n");
}
