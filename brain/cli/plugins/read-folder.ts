import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, relative, sep } from "node:path";
import { MAX_PLUGIN_FILES, MAX_UNPACKED_BYTES, type PluginFiles, tooLarge } from "../../../common/plugin-archive.ts";

const NEVER_NEEDED = /^(\.git|\.DS_Store|\._.*|__pycache__|\.venv)$/;
/**
 * Files to leave out. An author's working folder may hold keys, and a plugin's files go to the brain and to machines.
 */
const CREDENTIALS =
  /^(\.env(\.(?!example|sample|template).*)?|\.envrc|\.npmrc|\.netrc|id_\w+|.*\.(pem|key|p12|local\.json))$/;

export function isWithin(top: string, path: string): boolean {
  const way = relative(top, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** Reads a plugin's folder. Symlinks are followed only within `top`. `leftOut` has a line for each skipped file. */
export function readFolder(folder: string, top: string): { files: PluginFiles; leftOut: string[] } {
  const files: PluginFiles = new Map();
  const leftOut: string[] = [];
  let [bytes, entries] = [0, 0];
  function visit(real: string, prefix: string, above: string[]): void {
    for (const name of readdirSync(real).filter((name) => !NEVER_NEEDED.test(name))) {
      if (++entries > 2 * MAX_PLUGIN_FILES) throw tooLarge();
      const [path, stats] = [prefix + name, statSync(join(real, name), { throwIfNoEntry: false })];
      const target = stats && realpathSync(join(real, name));
      const parts = target ? relative(top, target).split(sep) : [];
      if (!target || !isWithin(top, target) || above.includes(target) || parts.includes(".git"))
        leftOut.push(`${path}: it is a link that leads out of the plugin, or nowhere.`);
      else if (stats.isDirectory()) visit(target, `${path}/`, [...above, target]);
      else if ([name, parts.at(-1) ?? ""].some((one) => CREDENTIALS.test(one)))
        leftOut.push(`${path}: it may hold credentials.`);
      else if (stats.isFile()) {
        bytes += stats.size;
        if (bytes > MAX_UNPACKED_BYTES) throw tooLarge();
        const content = readFileSync(target);
        // Windows has no executable bit, so a shebang counts too.
        const isExecutable = (stats.mode & 0o100) !== 0 || content.toString("latin1", 0, 2) === "#!";
        files.set(path, { bytes: content, isExecutable });
      }
    }
  }
  visit(folder, "", [folder]);
  return { files, leftOut };
}
