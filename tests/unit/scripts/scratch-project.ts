import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const REPOSITORY = fileURLToPath(new URL("../../..", import.meta.url));

export function scratchProject(files) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand project ")));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const write = (file, content) => {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), typeof content === "string" ? content : JSON.stringify(content), { mode: 0o755 });
  };
  for (const [file, content] of Object.entries(files)) write(file, content);
  return { root, write };
}
