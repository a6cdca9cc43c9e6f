import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** An empty folder that lasts for one test. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "farhand-unit-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
