import { isCache } from "../caches.ts";
import type { Name } from "../file-names.ts";
import { childOf, entriesIn, entryAt, lastPartOf } from "./walk.ts";

const ENVIRONMENT_PART = /^(pyvenv\.cfg|CACHEDIR\.TAG|\..*|bin|scripts|lib(64)?|include|share|etc|man)$/i;
/** Only a file with such an ending is a cache. A folder may well be called `history.class`. */
const COMPILED_FILE = /\.(class|o)$/;

/** A cache with nothing of the owner's in it. `python -m venv .` makes a project's own folder look like a cache. */
export function isOnlyCache(top: string, name: Name): boolean {
  if (!isCache(top, name)) return false;
  if (COMPILED_FILE.test(name) && entryAt(top, name)?.stats.isDirectory()) return false;
  const parts = entryAt(top, childOf(name, "pyvenv.cfg")) ? (entriesIn(top, name) ?? []) : [];
  return parts.every((part) => ENVIRONMENT_PART.test(lastPartOf(part.name)));
}
