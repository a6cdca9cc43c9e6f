import { lstatSync, readlinkSync, type Stats } from "node:fs";
import { dirname, isAbsolute, join, parse, sep } from "node:path";
import { codeOf } from "../../common/problem.ts";
import { onDisk } from "./raw-path.ts";
import { realPath } from "./real-path.ts";

const MAX_LINKS = 40;

export interface Link {
  path: string;
  target: string;
}

export interface Trace {
  /** Where the path leads, whether or not anything is there. */
  real: string;
  stats: Stats | undefined;
  /** Every link on the way. Whoever can write one of them decides where the path leads. */
  links: Link[];
  /** `real` is a folder on the way that couldn't be entered. */
  blocked?: boolean;
}

/** A fast `join`. A search follows thousands of paths, and `join` would take most of its time. */
const childOf = (folder: string, name: string) =>
  name === "" || name === "." || sep !== "/" || folder.length <= 1 ? join(folder, name) : folder + sep + name;

/**
 * Resolves an absolute path one component at a time. Calls that share `seen` reuse each other's lookups. `locate` maps
 * a path as a job sees it to its place on the disk.
 */
export function trace(path: string, seen = new Map<string, Stats | undefined>(), locate = (at: string) => at): Trace {
  if (process.platform !== "win32") return follow(path, seen, locate);
  // Windows has many spellings of one path: with either slash, in any case, and with short names such as RUNNER~1.
  const found = follow(path.replaceAll("/", sep), seen, locate);
  try {
    return { ...found, real: realPath(found.real) };
  } catch {
    // The path can't be opened, so nothing will be done there under any spelling.
    return found;
  }
}

function follow(path: string, seen: Map<string, Stats | undefined>, locate: (at: string) => string): Trace {
  const links: Link[] = [];
  const look = (entry: string) => {
    if (!seen.has(entry)) seen.set(entry, lstatSync(onDisk(locate(entry)), { throwIfNoEntry: false }));
    return seen.get(entry);
  };
  // `seen` holds only real paths, so resolving can start at the deepest folder that is in it.
  let real = dirname(path);
  while (!seen.get(real)?.isDirectory() && dirname(real) !== real) real = dirname(real);
  if (dirname(real) === real) real = parse(path).root;
  const names = path.slice(real.length).split(sep).filter(Boolean);
  try {
    for (let name = names.shift(); name !== undefined; name = names.shift()) {
      const next = name === ".." ? dirname(real) : childOf(real, name);
      const stats = look(next);
      if (!stats) return { real: join(next, ...names), stats, links };
      if (!stats.isSymbolicLink()) {
        real = next;
        continue;
      }
      const target = readlinkSync(onDisk(locate(next)));
      if (links.push({ path: next, target }) > MAX_LINKS) return { real: next, stats: undefined, links };
      if (isAbsolute(target)) real = parse(target).root;
      names.unshift(...target.slice(parse(target).root.length).split(sep));
    }
    return { real, stats: look(real), links };
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return { real: join(real, ...names), stats: undefined, links };
    return { real, stats: seen.get(real), links, blocked: true };
  }
}
