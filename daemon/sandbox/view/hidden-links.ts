import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import type { Link } from "../../policy/trace.ts";
import { trace } from "../../policy/trace.ts";

/**
 * Where a hidden name such as .env is a link, its target is hidden instead. A job can remove the link, so the pair is
 * kept in `file` for as long as the target exists and the name is one to hide.
 */
export function rememberHiddenLinks(file: string, found: Link[], stillHidden: (path: string) => boolean): Link[] {
  const before: Link[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  const kept = before.filter(({ path, target }) => stillHidden(path) && !isGone(target));
  const links = [...new Map([...kept, ...found].map((link) => [link.target, link])).values()];
  if (!isDeepStrictEqual(links, before)) {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writePrivateFile(file, JSON.stringify(links));
  }
  return links;
}

/** Out of reach isn't gone: a job can close a folder and open it again. */
const isGone = (path: string) => trace(path).stats === undefined;
