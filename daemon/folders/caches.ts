import { existsSync, readdirSync } from "node:fs";
import { type Name, parentOf, pathOf, statOf } from "./file-names.ts";

const CACHE_NAMES = new Set([
  ...["node_modules", "bower_components", ".pnpm-store", ".yarn", ".npm", ".next", ".nuxt", ".svelte-kit", ".turbo"],
  ...[".parcel-cache", ".vite", ".eslintcache", ".nyc_output", ".cache", ".gradle", ".kotlin", ".bundle", ".terraform"],
  ...["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"],
  ...[".venv", ".DS_Store"],
]);
/** Only a file with such an ending is a cache. A folder may well be called `history.class`. */
const COMPILED_FILE = /\.(pyc|pyo|tsbuildinfo|class|o)$/;
const ENVIRONMENT_PART = /^(pyvenv\.cfg|CACHEDIR\.TAG|\..*|bin|scripts|lib(64)?|include|share|etc|man)$/i;
/** Folders that a build tool owns, each with the file beside it that shows the tool. */
const BUILD_FOLDERS: [string, string[]][] = [
  ["target", ["pom.xml", "Cargo.toml"]],
  ["build", ["build.gradle", "build.gradle.kts"]],
  ["vendor", ["go.mod", "composer.json", "Gemfile"]],
];

/** Whether an ignored file or folder is a cache or a dependency, which tools make again. It is nobody's product. */
export function isCache(top: string, name: Name): boolean {
  const last = name.slice(name.lastIndexOf("/") + 1);
  const has = (folder: Name, file: string) => existsSync(pathOf(top, folder ? `${folder}/${file}` : file));
  // `python -m venv .` makes an environment of a project's own folder.
  if (last !== ".venv" && has(name, "pyvenv.cfg")) return holdsOnlyEnvironment(pathOf(top, name));
  return (
    CACHE_NAMES.has(last) ||
    last.endsWith(".egg-info") ||
    (COMPILED_FILE.test(last) && !statOf(top, name)?.isDirectory()) ||
    has(name, "CACHEDIR.TAG") ||
    BUILD_FOLDERS.some(([folder, marks]) => folder === last && marks.some((mark) => has(parentOf(name), mark)))
  );
}

function holdsOnlyEnvironment(folder: string | Buffer): boolean {
  try {
    return readdirSync(folder).every((part) => ENVIRONMENT_PART.test(part));
  } catch {
    // Nothing shows that it is one.
    return false;
  }
}
