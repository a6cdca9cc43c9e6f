import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncFolder } from "../../common/atomic-write.ts";

/** Writes a package into a folder that is named after its content. The folder appears whole or not at all. */
export function unpack(root: string, files: [path: string, content: Uint8Array][]): void {
  mkdirSync(dirname(root), { recursive: true, mode: 0o700 });
  const draft = `${root}.${process.pid}.tmp`;
  try {
    for (const [path, content] of files) {
      mkdirSync(dirname(join(draft, path)), { recursive: true });
      const file = openSync(join(draft, path), "w", 0o700);
      writeFileSync(file, content);
      fsyncSync(file);
      closeSync(file);
    }
    renameSync(draft, root);
    syncFolder(dirname(root));
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    // Another process may have got there first.
    if (!existsSync(root)) throw error;
  }
}
