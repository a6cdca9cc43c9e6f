/**
 * Some tools download whole toolchains into a folder that they must be able to write. In a job that folder is in the
 * cache, and holds links to what the owner has downloaded already. The sandbox profile makes those readable.
 */
import { existsSync, lstatSync, readdirSync, readlinkSync, symlinkSync, unlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { inFolder } from "../../policy/in-folder.ts";
import { JVM_HOME } from "./maven.ts";
import { corepackHome, gradleHome, inHome, pnpmHome, uvPythons } from "./owner-folders.ts";

const MAX_ENTRIES_OF_A_FOLDER = 64;
const MAX_LINKS_OF_A_TOOL = 512;
/** A tool must be able to write its own locks, and to start a download again. */
const NOT_LINKED = /^\.(lock|temp|cache)$|\.(lck|lock|part)$/;

/** The links go `depth` folders down, so that the tool can add another version beside them. */
const downloads = (jobsGradleHome: string) => [
  { owners: join(gradleHome(), "wrapper/dists"), inCache: `${jobsGradleHome}/wrapper/dists`, depth: 3 },
  { owners: join(gradleHome(), "jdks"), inCache: `${jobsGradleHome}/jdks`, depth: 1 },
  { owners: inHome(".m2/wrapper/dists"), inCache: `${JVM_HOME}/.m2/wrapper/dists`, depth: 2 },
  { owners: join(corepackHome(), "v1"), inCache: "node/corepack/v1", depth: 2 },
  { owners: join(pnpmHome(), ".tools"), inCache: "pnpm-home/.tools", depth: 2 },
  // uv ignores a version whose folder is itself a link.
  { owners: uvPythons(), inCache: "uv-python", depth: 2 },
];

export function linkOwnerDownloads(cache: string, jobsGradleHome: string): void {
  for (const { owners, inCache, depth } of downloads(jobsGradleHome)) {
    for (const path of pathsIn(join(cache, inCache), depth)) {
      changeLink(join(cache, inCache, path), (name) => {
        const target = join(owners, path);
        if (lstatSync(name).isSymbolicLink() && readlinkSync(name) === target && !existsSync(target)) unlinkSync(name);
      });
    }
    for (const path of pathsIn(owners, depth)) {
      changeLink(join(cache, inCache, path), (name) => symlinkSync(join(owners, path), name));
    }
  }
}

function changeLink(path: string, change: (name: string) => void): void {
  try {
    inFolder(dirname(path), () => change(basename(path)), { create: true });
  } catch {
    // The link is there already, or a job has put its own download in that place.
  }
}

/** The paths `depth` levels below `folder`, relative to it. Follows no link. */
function pathsIn(folder: string, depth: number): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !NOT_LINKED.test(name));
    const paths = entries.slice(0, MAX_ENTRIES_OF_A_FOLDER).flatMap((entry) => {
      if (depth === 1) return entry.name;
      const deeper = entry.isDirectory() ? pathsIn(join(folder, entry.name), depth - 1) : [];
      return deeper.map((path) => join(entry.name, path));
    });
    return paths.slice(0, MAX_LINKS_OF_A_TOOL);
  } catch {
    // The tool has downloaded nothing.
    return [];
  }
}
