/**
 * pnpm records its store's path in node_modules, and refuses to change an install that was made from another store. So
 * Farhand's store is mounted at the path of the owner's, and an install by either stays usable by the other.
 */
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { expandHome } from "../../policy/policy.ts";
import { trace } from "../../policy/trace.ts";
import { ancestorsOf } from "../view/view.ts";
import { inHome, pnpmHome, pnpmSettings } from "./owner-folders.ts";
import type { Sources } from "./setup.ts";

/** The store is named near the end of the file, which in a large project is megabytes long. */
const TAIL_BYTES = 256 * 1024;
const NOTED_STORE = /^\s*"?storeDir"?: ["']?(\/.*\/v\d+)["']?,?$/m;
const CHOSEN_STORE = /^[ \t]*store-dir[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])/m;

/** The owner's stores that a job in `cwd` may meet, the likeliest first. */
export function ownerStores(cwd: string, read: Sources["read"]): string[] {
  const noted = [cwd, ...ancestorsOf(cwd)]
    .map((folder) => NOTED_STORE.exec(tailOf(join(folder, "node_modules/.modules.yaml")))?.[1])
    .find((store) => store && isRealFolder(join(store, "files")));
  const chosen = CHOSEN_STORE.exec(`${read(inHome(".npmrc"))}\n${read(join(pnpmSettings(), "rc"))}`)?.[1];
  const stores = [noted && dirname(noted), chosen && expandHome(chosen), join(pnpmHome(), "store")];
  return stores.flatMap((store) => (store && isRealFolder(store) ? store : []));
}

/**
 * A job can write the store's path in .modules.yaml. It must not be able to get an arbitrary folder of a workspace
 * mounted over that way.
 */
export const mayCoverInWorkspace = (store: string) => basename(store) === ".pnpm-store";

function isRealFolder(path: string): boolean {
  const found = isAbsolute(path) ? trace(path) : undefined;
  return found?.real === path && found.stats?.isDirectory() === true;
}

/** Opens the file without blocking, because a job may have put a pipe there. */
function tailOf(path: string): string {
  let file: number | undefined;
  try {
    file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(file);
    const tail = Buffer.alloc(stats.isFile() ? Math.min(stats.size, TAIL_BYTES) : 0);
    return tail.toString("utf8", 0, readSync(file, tail, 0, tail.length, stats.size - tail.length));
  } catch {
    // Most folders have no such file.
    return "";
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
