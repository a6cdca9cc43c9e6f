import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import type { Link } from "../../policy/trace.ts";
import { trace } from "../../policy/trace.ts";

/**
 * If a hidden name such as .env is a link, its target is hidden instead. A job can remove the link, so link and target
 * are recorded in `file`. The record lasts while the target exists and the policy still hides that name.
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

/** An unreachable target doesn't count as gone, because a job can make a folder unreadable and then readable again. */
const isGone = (path: string) => trace(path).stats === undefined;
