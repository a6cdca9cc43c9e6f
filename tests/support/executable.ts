import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { RELEASE } from "../../common/versions.ts";

export const NEXT_RELEASE = RELEASE.replace(/\d$/, (digit) => String((Number(digit) + 1) % 10));

/** The real single executable, and the same as a later release, which differs in its version and its content's id. */
export async function buildExecutables() {
  const folder = mkdtempSync(join(tmpdir(), "farhand-executables-"));
  const [current, next] = [join(folder, "current"), join(folder, "next")];
  await promisify(execFile)(process.execPath, [
    fileURLToPath(new URL("../../scripts/package.js", import.meta.url)),
    current,
  ]);
  const changed = readFileSync(current, "latin1")
    .replaceAll(`name:"farhand",version:"${RELEASE}"`, `name:"farhand",version:"${NEXT_RELEASE}"`)
    .replace(/id: "[\da-f]{16}"/, `id: "${"0".repeat(16)}"`);
  writeFileSync(next, changed, { encoding: "latin1", mode: 0o755 });
  return { current, next, remove: () => rmSync(folder, { recursive: true }) };
}
