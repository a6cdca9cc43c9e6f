/** Each scope's /tmp. It is on disk, so that it outlives a keeper which leaves while the scope's Worker thinks. */

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, statSync, utimesSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { HOUR_MS } from "../../common/time.ts";
import { programPath } from "../processes/programs.ts";

/** A keeper marks the scopes that it is using this often. */
export const MARK_EVERY_MS = HOUR_MS;
const IN_USE_MS = 2 * MARK_EVERY_MS;
const KEPT_MS = 7 * 24 * HOUR_MS;
const MAX_KEPT = 100;
export const DISCARDED = "discarded-";

/** The name is in hex, because some file systems fold case. */
export const scopeFolderOf = (scopes: string, scope: string) => join(scopes, `s${Buffer.from(scope).toString("hex")}`);

/**
 * Creates the scope's /tmp if needed, and marks it as used. The mark is the parent folder's modification time, which no
 * job can change.
 */
export function useScopeFolder(scopes: string, scope: string): string {
  const folder = scopeFolderOf(scopes, scope);
  mkdirSync(join(folder, "tmp"), { recursive: true, mode: 0o700 });
  const now = new Date();
  utimesSync(folder, now, now);
  return join(folder, "tmp");
}

/** Removes the folders of scopes that are too old or too many. They are renamed away before the first `await`. */
export async function clearOldScopes(scopes: string, now = Date.now()): Promise<void> {
  mkdirSync(scopes, { recursive: true, mode: 0o700 });
  const newestFirst = readdirSync(scopes)
    .filter((name) => !name.startsWith(DISCARDED))
    .map((name) => ({ name, age: now - statSync(join(scopes, name)).mtimeMs }))
    .sort((a, b) => a.age - b.age);
  for (const [index, { name, age }] of newestFirst.entries()) {
    if (age < (index < MAX_KEPT ? KEPT_MS : IN_USE_MS)) continue;
    renameSync(join(scopes, name), join(scopes, DISCARDED + randomBytes(8).toString("hex")));
  }
  for (const name of readdirSync(scopes)) if (name.startsWith(DISCARDED)) await removeFolder(join(scopes, name));
}

export async function removeFolder(folder: string): Promise<void> {
  try {
    await rm(folder, { recursive: true, force: true });
  } catch {
    // Go's module cache, for one, makes its folders read-only. `chmod -R` follows no link.
    if (process.platform !== "win32")
      await promisify(execFile)("chmod", ["-R", "u+rwX", folder], { env: { PATH: programPath() } });
    // Windows keeps a file for as long as a program has it open.
    await rm(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
